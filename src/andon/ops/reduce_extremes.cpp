// The reductions that compare: largest and smallest values, where they lie, and truth.
#include "andon/generated/reduce_impl.h"
#include "andon/ops/reduction.h"

namespace andon {
namespace {

void check_has_candidates(const Reduction& reduction, const Tensor& self, ErrorKind kind) {
  if (reduction.count() > 0) return;
  detail::fail(kind, "{}: the reduced dims must not be empty, got shape {}", reduction.op(),
               self.sizes());
}

Tensor extreme(const char* op, Fold kind, const Tensor& self, IntArrayRef dim, bool keepdim) {
  const Reduction reduction(op, self.sizes(), dim, keepdim);
  check_has_candidates(reduction, self, dim.empty() ? ErrorKind::Runtime : ErrorKind::Index);
  return in_dtype(reduction.fold(kind, self), self.dtype());
}

/// The values, as the kernels computed them, and their indices.
std::tuple<Tensor, Tensor> find_extreme(const char* op, Fold kind, const Tensor& self,
                                        std::optional<int64_t> dim, bool keepdim) {
  const Reduction reduction(op, self.sizes(), dim, keepdim);
  check_has_candidates(reduction, self, ErrorKind::Index);
  const Tensor x = comparable(self);
  Tensor values = reduction.fold(kind, x);
  Tensor indices = allocate(op, values.sizes(), kInt64, x.device());
  if (indices.numel() > 0) {
    const Lines lines =
        dim ? lines_along(x, wrap_dim(op, *dim, x.dim())) : Lines{x.dtype(), 1, x.numel(), 1};
    backend(x).reduce->locate(lines, indices.data_ptr<int64_t>(), x.data_ptr(), values.data_ptr());
  }
  return {std::move(values), std::move(indices)};
}

std::tuple<Tensor, Tensor> extreme_with_index(const char* op, Fold kind, const Tensor& self,
                                              int64_t dim, bool keepdim) {
  auto [values, indices] = find_extreme(op, kind, self, dim, keepdim);
  return {in_dtype(values, self.dtype()), std::move(indices)};
}

Tensor index_of_extreme(const char* op, Fold kind, const Tensor& self, std::optional<int64_t> dim,
                        bool keepdim) {
  ANDON_CHECK(self.dtype() != kBool, "{}: the dtype must not be bool; convert with int()", op);
  return std::get<1>(find_extreme(op, kind, self, dim, keepdim));
}

/// The sum of some bools says whether any is true, and their minimum whether all are.
Tensor truth(const char* op, Fold kind, const Tensor& self, OptionalIntArrayRef dim, bool keepdim) {
  const ScalarType dtype = self.dtype() == kUInt8 ? kUInt8 : kBool;
  // Unlike the other reductions, these take an empty list to mean no dims.
  const Tensor folded =
      dim && dim->empty()
          ? self
          : Reduction(op, self.sizes(), dim, keepdim).fold(kind, in_dtype(self, kBool));
  return in_dtype(folded.to(kBool, false, /*copy=*/true), dtype);
}

}  // namespace

Tensor amax_impl(const Tensor& self, IntArrayRef dim, bool keepdim) {
  return extreme("amax", Fold::Max, self, dim, keepdim);
}
Tensor max_impl(const Tensor& self) { return extreme("max", Fold::Max, self, {}, false); }
std::tuple<Tensor, Tensor> max_impl(const Tensor& self, int64_t dim, bool keepdim) {
  return extreme_with_index("max", Fold::Max, self, dim, keepdim);
}
Tensor max_impl(const Tensor& self, const Tensor& other) { return self.maximum(other); }
Tensor argmax_impl(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return index_of_extreme("argmax", Fold::Max, self, dim, keepdim);
}

Tensor amin_impl(const Tensor& self, IntArrayRef dim, bool keepdim) {
  return extreme("amin", Fold::Min, self, dim, keepdim);
}
Tensor min_impl(const Tensor& self) { return extreme("min", Fold::Min, self, {}, false); }
std::tuple<Tensor, Tensor> min_impl(const Tensor& self, int64_t dim, bool keepdim) {
  return extreme_with_index("min", Fold::Min, self, dim, keepdim);
}
Tensor min_impl(const Tensor& self, const Tensor& other) { return self.minimum(other); }
Tensor argmin_impl(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return index_of_extreme("argmin", Fold::Min, self, dim, keepdim);
}

Tensor any_impl(const Tensor& self) { return truth("any", Fold::Sum, self, std::nullopt, false); }
Tensor any_impl(const Tensor& self, int64_t dim, bool keepdim) {
  return truth("any", Fold::Sum, self, dim, keepdim);
}
Tensor any_impl(const Tensor& self, OptionalIntArrayRef dim, bool keepdim) {
  return truth("any", Fold::Sum, self, dim, keepdim);
}

Tensor all_impl(const Tensor& self) { return truth("all", Fold::Min, self, std::nullopt, false); }
Tensor all_impl(const Tensor& self, int64_t dim, bool keepdim) {
  return truth("all", Fold::Min, self, dim, keepdim);
}
Tensor all_impl(const Tensor& self, OptionalIntArrayRef dim, bool keepdim) {
  return truth("all", Fold::Min, self, dim, keepdim);
}

Tensor count_nonzero_impl(const Tensor& self, OptionalIntArrayRef dim) {
  return Reduction("count_nonzero", self.sizes(), dim, false)
      .fold(Fold::Sum, in_dtype(self, kBool));
}

}  // namespace andon
