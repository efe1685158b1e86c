#include "andon/ops/cuda.h"

#include "andon/core/error.h"
#include "andon/kernels/backend.h"

namespace andon::cuda {

bool is_available() {
  try {
    backend(kCUDA);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace andon::cuda
