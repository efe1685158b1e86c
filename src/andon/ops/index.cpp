// Reading by index, and rearranging. index_write.cpp has the ops that write by index.
#include "andon/generated/index_impl.h"
#include "andon/kernels/copy.h"
#include "andon/ops/lines.h"
#include "andon/ops/operators.h"
#include "andon/ops/selection.h"

namespace andon {
namespace {

Tensor triangle(const char* op, const Tensor& self, int64_t diagonal, bool lower) {
  ANDON_CHECK(self.dim() >= 2, "{}: the input needs at least 2 dims, got shape {}", op,
              self.sizes());
  Tensor out = self.clone(MemoryFormat::Contiguous);
  backend(out).index->clear_triangle(strided(out), diagonal, lower);
  return out;
}

}  // namespace

Tensor index_impl(const Tensor& self, TensorList indices) {
  return Selection::advanced("index", self, indices).take();
}

Tensor index_select_impl(const Tensor& self, int64_t dim, const Tensor& index) {
  const char* op = "index_select";
  dim = wrap_dim(op, dim, self.dim());
  ANDON_CHECK_INDEX(index.dim() <= 1, "{}: the index must be a vector, got shape {}", op,
                    index.sizes());
  check_index_dtype(op, index);
  return Selection::slices({op, ErrorKind::Index}, self, dim, slice_index(op, self, index)).take();
}

Tensor gather_impl(const Tensor& self, int64_t dim, const Tensor& index, bool sparse_grad) {
  ANDON_CHECK_IMPLEMENTED(!sparse_grad,
                          "gather: sparse_grad needs sparse tensors, which andon lacks");
  dim = wrap_dim("gather", dim, self.dim());
  return Selection::elements({"gather", ErrorKind::Runtime}, self, dim, index).take();
}

Tensor take_impl(const Tensor& self, const Tensor& index) {
  check_flat_index("take", self, index);
  return andon::index(self.flatten(), TensorList(index));
}

Tensor take_along_dim_impl(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim) {
  const char* op = "take_along_dim";
  check_index_dtype(op, indices);
  if (!dim) return gather(self.flatten(), 0, indices.flatten());
  ANDON_CHECK(
      self.dim() == indices.dim(),
      "{}: the input and the indices must have the same number of dims, got shapes {} and {}", op,
      self.sizes(), indices.sizes());
  const int64_t along = wrap_dim(op, *dim, self.dim());
  if (self.dim() == 0) return gather(self, 0, indices);
  const int64_t length = self.sizes()[along];
  const Tensor positions = in_dtype(indices, kInt64);
  check_in_range({op, ErrorKind::Runtime, true}, positions, length);
  Shape sizes = self.sizes();
  sizes[along] = indices.sizes()[along];
  sizes = broadcast_shapes(op, sizes, indices.sizes());
  const Tensor index = (positions + (positions < 0) * length).expand(sizes);
  sizes[along] = length;
  return gather(self.expand(sizes), along, index);
}

Tensor masked_select_impl(const Tensor& self, const Tensor& mask) {
  const char* op = "masked_select";
  ANDON_CHECK(mask.dtype() == kBool, "{}: the mask must be bool, got {}", op, mask.dtype());
  const Shape sizes = broadcast_shapes(op, self.sizes(), mask.sizes());
  const Tensor flat = self.expand(sizes).flatten();
  return Selection::advanced(op, flat, mask.expand(sizes).flatten()).take();
}

Tensor nonzero_impl(const Tensor& self) {
  const Tensor mask = contiguous_in(self, kBool);
  const int64_t count = mask.sum().item().toLong();
  Tensor out = allocate("nonzero", {count, self.dim()}, kInt64, self.device());
  if (out.numel() > 0) backend(self).index->coordinates(out.data_ptr<int64_t>(), strided(mask));
  return out;
}

Tensor argwhere_impl(const Tensor& self) { return nonzero(self); }

std::vector<Tensor> nonzero_numpy_impl(const Tensor& self) {
  return nonzero(self.dim() == 0 ? self.unsqueeze(0) : self).unbind(1);
}

std::vector<Tensor> where_impl(const Tensor& condition) { return nonzero_numpy(condition); }

Tensor flip_impl(const Tensor& self, IntArrayRef dims) {
  const uint64_t flipped = dim_mask("flip", dims, self.dim());
  Tensor out = allocate_like(self);
  if (out.numel() == 0) return out;
  // No tensor has a negative stride, but the copy kernel can follow one.
  Strided source = strided(self);
  Shape strides = self.strides();
  for (size_t d = 0; d < strides.size(); ++d) {
    if ((flipped >> d & 1) == 0) continue;
    source.data = source.as<char>() + (source.sizes[d] - 1) * strides[d] * self.element_size();
    strides[d] = -strides[d];
  }
  source.strides = strides;
  backend(self).copy->copy(strided(out), source);
  return out;
}

Tensor tril_impl(const Tensor& self, int64_t diagonal) {
  return triangle("tril", self, diagonal, true);
}

Tensor triu_impl(const Tensor& self, int64_t diagonal) {
  return triangle("triu", self, diagonal, false);
}

Tensor one_hot_impl(const Tensor& self, int64_t num_classes) {
  const char* op = "one_hot";
  ANDON_CHECK(self.dtype() == kInt64, "{}: the classes must be int64, got {}", op, self.dtype());
  ANDON_CHECK(num_classes >= -1, "{}: num_classes must be -1 or a count, got {}", op, num_classes);
  if (num_classes == -1) {
    ANDON_CHECK(self.numel() > 0, "{}: an empty input needs num_classes", op);
    const int64_t highest = self.max().item().toLong();
    ANDON_CHECK(highest >= 0 && !add_overflows(highest, 1, num_classes),
                "{}: a class must be in [0, 2^63 - 1), got {}", op, highest);
  }
  check_in_range({op, ErrorKind::Runtime}, self, num_classes);
  Shape sizes = self.sizes();
  sizes.push_back(num_classes);
  return self.new_zeros(sizes).scatter_(-1, self.unsqueeze(-1), 1);
}

}  // namespace andon
