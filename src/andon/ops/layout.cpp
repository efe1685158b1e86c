#include "andon/ops/layout.h"

#include <limits>

#include "andon/core/determinism.h"
#include "andon/kernels/copy.h"
#include "andon/ops/support.h"

namespace andon {

Tensor allocate_as(const char* op, const Tensor& model, TensorOptions options,
                   std::optional<MemoryFormat> format) {
  const IntArrayRef sizes = model.sizes();
  const bool preserve = format.value_or(MemoryFormat::Preserve) == MemoryFormat::Preserve;
  if (preserve && options.device() == model.device()) return allocate_like(model, options.dtype());
  const Shape strides =
      preserve ? dense_strides_like(sizes, model.strides()) : strides_for(op, sizes, *format);
  return allocate_strided(op, sizes, strides, options.dtype(), options.device());
}

Tensor poison_if_deterministic(Tensor tensor) {
  if (!are_deterministic_algorithms_enabled() || !fill_uninitialized_memory()) return tensor;
  const Scalar poison = dispatch_dtype("empty", tensor.dtype(), []<class T>(TypeTag<T>) -> Scalar {
    if constexpr (std::is_integral_v<T>) {
      return std::numeric_limits<T>::max();
    } else {
      return std::numeric_limits<double>::quiet_NaN();
    }
  });
  backend(tensor).copy->fill(strided(tensor), poison);
  return tensor;
}

}  // namespace andon
