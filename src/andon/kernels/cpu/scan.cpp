#include "andon/kernels/scan.h"

#include "andon/kernels/backend.h"

namespace andon::cpu {

const ScanKernels* scan_kernels() { return nullptr; }

}  // namespace andon::cpu
