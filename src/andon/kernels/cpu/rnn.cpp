#include "andon/kernels/rnn.h"

#include "andon/kernels/backend.h"

namespace andon::cpu {

const RnnKernels* rnn_kernels() { return nullptr; }

}  // namespace andon::cpu
