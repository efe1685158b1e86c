#include "andon/kernels/attention.h"

#include "andon/kernels/backend.h"

namespace andon::cpu {

const AttentionKernels* attention_kernels() { return nullptr; }

}  // namespace andon::cpu
