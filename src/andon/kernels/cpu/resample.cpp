#include "andon/kernels/resample.h"

#include "andon/kernels/backend.h"

namespace andon::cpu {

const ResampleKernels* resample_kernels() { return nullptr; }

}  // namespace andon::cpu
