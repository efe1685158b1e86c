// Finding and counting equal values. statistics.cpp has the rest of statistics.toml.
#include <cmath>

#include "andon/core/promotion.h"
#include "andon/generated/creation.h"
#include "andon/generated/join.h"
#include "andon/generated/statistics_impl.h"
#include "andon/kernels/scan.h"
#include "andon/ops/composite.h"
#include "andon/ops/selection.h"

namespace andon {
namespace {

using Uniques = std::tuple<Tensor, Tensor, Tensor>;

struct UniqueRequest {
  const char* op;
  bool sorts;
  bool inverse;
  bool counts;
};

/// Sorts are stable, so taking the columns from last to first leaves the rows in dictionary order.
Tensor order_of_rows(const Tensor& rows) {
  Tensor order = rows.select(1, -1).argsort();
  for (int64_t column = rows.size(1) - 2; column >= 0; --column)
    order = order.index_select(0, rows.select(1, column).index_select(0, order).argsort());
  return order;
}

/// Merges the equal slices along dim 0, none of which is empty.
Uniques merge_slices(const UniqueRequest& request, const Tensor& slices) {
  const int64_t total = slices.size(0);
  const auto nothing = [&] { return slices.new_empty(0, kInt64); };
  if (total == 0) return {slices.clone(), nothing(), nothing()};
  const Tensor order = request.sorts ? order_of_rows(slices.reshape({total, -1})) : Tensor();
  const Tensor ordered = request.sorts ? slices.index_select(0, order) : slices;
  const Tensor rows = ordered.reshape({total, -1});
  const Tensor is_new =
      constant_pad_nd((rows.slice(0, 1) != rows.slice(0, 0, -1)).any(1), {1, 0}, 1);
  const Tensor starts = is_new.nonzero().flatten();
  Tensor inverse = request.inverse ? is_new.cumsum(0).sub_(1) : nothing();
  if (request.inverse && request.sorts) inverse = empty_like(inverse).scatter_(0, order, inverse);
  return {ordered.index_select(0, starts), inverse,
          request.counts ? constant_pad_nd(starts, {0, 1}, total).diff() : nothing()};
}

Uniques merge_elements(const UniqueRequest& request, const Tensor& self) {
  const auto [values, inverse, counts] = merge_slices(request, self.flatten());
  return {values, request.inverse ? inverse.view(self.sizes()) : inverse, counts};
}

Uniques merge_along(const UniqueRequest& request, const Tensor& self, int64_t dim) {
  ANDON_CHECK_INDEX(self.dim() > 0, "{}: a 0-dim tensor has no dim {}", request.op, dim);
  const Tensor slices = self.movedim(wrap_dim(request.op, dim, self.dim()), 0);
  ANDON_CHECK(checked_numel(request.op, slices.sizes().slice(1)) > 0,
              "{}: the slices along dim {} must not be empty, got shape {}", request.op, dim,
              self.sizes());
  const auto [values, inverse, counts] = merge_slices(request, slices);
  return {values.movedim(0, dim), inverse, counts};
}

/// `sorted` is a vector, or has a row for each row of `values`.
Tensor search(const char* op, const Tensor& sorted, const Tensor& values, bool right,
              bool as_int32) {
  const ScalarType dtype = Promotion().add(sorted).add(values).result();
  check_not_bool(op, dtype);
  const int64_t length = sorted.size(-1);
  ANDON_CHECK(!as_int32 || length <= INT32_MAX, "{}: int32 cannot hold positions up to {}", op,
              length);
  const Tensor out = allocate(op, values.sizes(), kInt64, values.device());
  if (out.numel() > 0) {
    const Tensor rows = comparable(in_dtype(sorted, dtype));
    const Tensor wanted = comparable(in_dtype(values, dtype));
    const int64_t count = sorted.dim() == 1 ? out.numel() : out.size(-1);
    backend(rows).scan->search({rows.dtype(), out.numel() / count, length, 1}, count, right,
                               out.data_ptr<int64_t>(), rows.data_ptr(), wanted.data_ptr());
  }
  return as_int32 ? out.to(kInt32) : out;
}

}  // namespace

// `sorted` only permits an arbitrary order, which would break the same-bits contract.

Uniques unique2_impl(const Tensor& self, bool /*sorted*/, bool return_inverse, bool return_counts) {
  return merge_elements({"unique", true, return_inverse, return_counts}, self);
}

Uniques unique_dim_impl(const Tensor& self, int64_t dim, bool /*sorted*/, bool return_inverse,
                        bool return_counts) {
  return merge_along({"unique", true, return_inverse, return_counts}, self, dim);
}

Uniques unique_consecutive_impl(const Tensor& self, bool return_inverse, bool return_counts,
                                std::optional<int64_t> dim) {
  const UniqueRequest request{"unique_consecutive", false, return_inverse, return_counts};
  return dim ? merge_along(request, self, *dim) : merge_elements(request, self);
}

Tensor bincount_impl(const Tensor& self, const Tensor& weights, int64_t minlength) {
  const char* op = "bincount";
  if (!is_integer(self.dtype())) fail_dtype(op, self.dtype());
  ANDON_CHECK(self.dim() == 1, "{}: the input must be a vector, got shape {}", op, self.sizes());
  ANDON_CHECK(minlength >= 0, "{}: minlength must not be negative, got {}", op, minlength);
  ANDON_CHECK(!weights.defined() || weights.sizes() == self.sizes(),
              "{}: weights must have the input's shape {}, got {}", op, self.sizes(),
              weights.sizes());
  const Tensor bins = in_dtype(self, kInt64);
  int64_t length = minlength;
  if (bins.numel() > 0) {
    const auto lowest = bins.min().item<int64_t>();
    const auto highest = bins.max().item<int64_t>();
    ANDON_CHECK(lowest >= 0 && highest < INT64_MAX,
                "{}: the values must be in [0, 2^63 - 1), got values from {} to {}", op, lowest,
                highest);
    length = std::max(length, highest + 1);
  }
  const Tensor amounts = weights.defined()
                             ? in_dtype(weights, weights.dtype() == kFloat32 ? kFloat32 : kFloat64)
                             : bins.new_ones({}).expand(bins.sizes());
  return amounts.new_zeros(length).scatter_add_(0, bins, amounts);
}

Tensor histc_impl(const Tensor& self, int64_t bins, Scalar min, Scalar max) {
  check_floating("histc", self);
  ANDON_CHECK(bins > 0, "histc: bins must be positive, got {}", bins);
  const Tensor x = widened(self).flatten();
  double low = min.toDouble();
  double high = max.toDouble();
  if (low == high && x.numel() > 0) {
    low = x.min().item().toDouble();
    high = x.max().item().toDouble();
  }
  if (low == high) {
    low -= 1;
    high += 1;
  }
  ANDON_CHECK(std::isfinite(high - low) && low < high,
              "histc: the range must be finite, with min < max, got {} and {}", low, high);
  const Tensor inside = x.masked_select((x >= low) & (x <= high));
  const Tensor positions = ((inside - low) * bins / (high - low)).to(kInt64).clamp_(0, bins - 1);
  return bincount(positions, {}, bins).to(self.dtype());
}

Tensor searchsorted_impl(const Tensor& sorted_sequence, const Tensor& self, bool out_int32,
                         bool right, std::optional<std::string_view> side, const Tensor& sorter) {
  const char* op = "searchsorted";
  ANDON_CHECK(!side || side == "right" || (side == "left" && !right),
              "{}: side must be 'left' or 'right' and agree with right={}, got '{}'", op, right,
              *side);
  const IntArrayRef sizes = sorted_sequence.sizes();
  const size_t leading = sizes.size() - 1;
  ANDON_CHECK(sizes.size() == 1 || (!sizes.empty() && self.sizes().size() == sizes.size() &&
                                    self.sizes().slice(0, leading) == sizes.slice(0, leading)),
              "{}: the sequence must be a vector, or match the values in all dims but the last, "
              "got shapes {} and {}",
              op, sizes, self.sizes());
  if (sorter.defined()) {
    ANDON_CHECK(sorter.dtype() == kInt64 && sorter.sizes() == sizes,
                "{}: sorter must be int64 with the sequence's shape {}, got {} with shape {}", op,
                sizes, sorter.dtype(), sorter.sizes());
    check_in_range({op, ErrorKind::Runtime}, sorter, sizes.back());
  }
  return search(op, sorter.defined() ? sorted_sequence.gather(-1, sorter) : sorted_sequence, self,
                right || side == "right", out_int32);
}

Tensor bucketize_impl(const Tensor& self, const Tensor& boundaries, bool out_int32, bool right) {
  ANDON_CHECK(boundaries.dim() == 1, "bucketize: boundaries must be a vector, got shape {}",
              boundaries.sizes());
  return search("bucketize", boundaries, self, right, out_int32);
}

// `assume_unique` is a promise, from which a search gains nothing.
Tensor isin_impl(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/,
                 bool invert) {
  ANDON_CHECK(elements.dtype() != kBool && test_elements.dtype() != kBool,
              "isin: the dtypes must not be bool, got {} and {}; convert with int()",
              elements.dtype(), test_elements.dtype());
  const ScalarType dtype = Promotion().add(elements).add(test_elements).result();
  const Tensor x = in_dtype(elements, dtype);
  const Tensor tests = in_dtype(test_elements, dtype);
  // NaN equals nothing, and would mislead the search.
  const Tensor sorted = tests.masked_select(~tests.isnan()).msort();
  const Tensor first = search("isin", sorted, x, false, false);
  const Tensor end = search("isin", sorted, x, true, false);
  return invert ? first == end : first != end;
}

}  // namespace andon
