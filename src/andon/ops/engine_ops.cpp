#include "andon/autograd/engine_ops.h"

#include "andon/generated/creation.h"
#include "andon/ops/view_derivatives.h"

namespace andon::autograd {

const EngineOps kEngineOps = {
    .add = [](const Tensor& a, const Tensor& b) { return a.add(b); },
    .add_in_place = [](const Tensor& self, const Tensor& other) { self.add_(other); },
    .copy_in_place = [](const Tensor& self, const Tensor& source) { self.copy_(source); },
    .clone = [](const Tensor& self) { return self.clone(MemoryFormat::Contiguous); },
    .full = [](IntArrayRef sizes, Scalar value, ScalarType dtype,
               Device device) { return full(sizes, value, TensorOptions(dtype).device(device)); },
    .conform =
        [](const Tensor& grad, IntArrayRef sizes, ScalarType dtype) {
          return (grad.sizes() == sizes ? grad : grad.sum_to_size(sizes)).to(dtype);
        },
    .as_strided = [](const Tensor& self, IntArrayRef sizes, IntArrayRef strides,
                     int64_t offset) { return self.as_strided(sizes, strides, offset); },
    .view_backward =
        [](const Tensor& grad, const TensorFacts& base, const TensorFacts& view) {
          return as_strided_backward(grad, base, view.sizes(), view.strides(),
                                     view.storage_offset());
        },
    .has_nan = [](const Tensor& self) { return self.isnan().any().item<bool>(); },
};

}  // namespace andon::autograd
