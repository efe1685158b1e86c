#include "andon/kernels/ctc.h"

#include "andon/kernels/backend.h"

namespace andon::cpu {

const CtcKernels* ctc_kernels() { return nullptr; }

}  // namespace andon::cpu
