#include "andon/kernels/volume.h"

#include "andon/kernels/backend.h"

namespace andon::cpu {

const VolumeKernels* volume_kernels() { return nullptr; }

}  // namespace andon::cpu
