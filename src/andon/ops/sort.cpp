#include "andon/kernels/sort.h"

#include "andon/generated/sort_impl.h"
#include "andon/ops/lines.h"

namespace andon {
namespace {

/// The first `count` indices in sorted order, or all of them.
Tensor order(const char* op, const Tensor& self, int64_t dim, bool descending,
             std::optional<int64_t> count = std::nullopt) {
  dim = wrap_dim(op, dim, self.dim());
  Lines lines = lines_along(self, dim);
  int64_t kept = count.value_or(lines.length);
  ANDON_CHECK(kept >= 0 && kept <= lines.length, "{}: k must be in [0, {}], got {}", op,
              lines.length, kept);
  Shape sizes = self.sizes();
  if (sizes.empty()) {
    kept = 1;
  } else {
    sizes[dim] = kept;
  }
  Tensor indices = allocate(op, sizes, kInt64, self.device());
  if (indices.numel() == 0) return indices;
  const Tensor x = comparable(self);
  lines.dtype = x.dtype();
  backend(x).sort->order(lines, kept, descending, indices.data_ptr<int64_t>(), x.data_ptr());
  return indices;
}

}  // namespace

std::tuple<Tensor, Tensor> sort_impl(const Tensor& self, int64_t dim, bool descending) {
  const Tensor indices = order("sort", self, dim, descending);
  return {self.gather(dim, indices), indices};
}

Tensor argsort_impl(const Tensor& self, int64_t dim, bool descending) {
  return order("argsort", self, dim, descending);
}

// `stable` and `sorted` only permit an arbitrary order, which would break the same-bits contract.

std::tuple<Tensor, Tensor> sort_impl(const Tensor& self, std::optional<bool> /*stable*/,
                                     int64_t dim, bool descending) {
  return sort(self, dim, descending);
}

Tensor argsort_impl(const Tensor& self, std::optional<bool> /*stable*/, int64_t dim,
                    bool descending) {
  return argsort_impl(self, dim, descending);
}

std::tuple<Tensor, Tensor> topk_impl(const Tensor& self, int64_t k, int64_t dim, bool largest,
                                     bool /*sorted*/) {
  ANDON_CHECK(self.dtype() != kBool, "topk: the dtype must not be bool; convert with int()");
  const Tensor indices = order("topk", self, dim, largest, k);
  return {self.gather(dim, indices), indices};
}

}  // namespace andon
