// Reading images at arbitrary points.
#include "andon/generated/creation.h"
#include "andon/generated/join.h"
#include "andon/generated/warp_impl.h"
#include "andon/ops/operators.h"
#include "andon/ops/support.h"
#include "andon/ops/widen.h"
#include "andon/ops/window.h"

namespace andon {
namespace {

// The numbers are ATen's.
enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
enum class Border : uint8_t { Zeros, Edge, Reflection };

// For every point, one of the elements that it reads and that element's share.
struct Tap {
  Tensor offset;
  Tensor weight;
};

struct Axis {
  int64_t size;
  int64_t stride;
  // An offset at least this large reads zero.
  int64_t outside;
  Border border;
  bool align_corners;

  Tensor folded(const Tensor& position) const {
    if (border == Border::Zeros) return position;
    // The mirrors stand at the centres of the outermost pixels, or at their outer edges.
    const double low = align_corners ? 0 : -0.5;
    const int64_t span = align_corners ? size - 1 : size;
    if (border == Border::Edge || span == 0) return position.clamp(0, size - 1);
    const Tensor phase = (position - low).abs().fmod(2 * span);
    return (-(phase - span).abs() + (low + static_cast<double>(span))).clamp(0, size - 1);
  }

  Tensor offset_of(const Tensor& whole) const {
    const Tensor is_outside = (whole >= 0).logical_and(whole < size).logical_not();
    // The clamp is for sizes that the floating dtype cannot hold exactly.
    const Tensor index = whole.masked_fill(is_outside, 0).to(kInt64).clamp_max(size - 1);
    return (index * stride).masked_fill(is_outside, outside);
  }

  std::vector<Tap> taps(const Tensor& coordinate, Interpolation interpolation) const {
    const Tensor unfolded =
        align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    const Tensor position = interpolation == Interpolation::Cubic ? unfolded : folded(unfolded);
    if (interpolation == Interpolation::Nearest) {
      // A weight of 1 through which the grid gets its gradient of 0.
      return {{offset_of(position.detach().round()), position.sign() * 0 + 1}};
    }
    const Tensor left = position.detach().floor();
    const Tensor t = position - left;
    if (interpolation == Interpolation::Linear)
      return {{offset_of(left), 1 - t}, {offset_of(left + 1), t}};
    constexpr double kSlope = -0.75;
    const auto inner = [&](const Tensor& x) {
      return (x * (kSlope + 2) - (kSlope + 3)) * x * x + 1;
    };
    const auto outer = [&](const Tensor& x) { return x * (1 - x) * (1 - x) * kSlope; };
    const auto at = [&](int64_t step) { return offset_of(folded(left + step)); };
    return {{at(-1), outer(t)}, {at(0), inner(t)}, {at(1), inner(1 - t)}, {at(2), outer(1 - t)}};
  }
};

std::vector<Tap> each_with_each(const std::vector<Tap>& outer, const std::vector<Tap>& inner) {
  std::vector<Tap> taps;
  taps.reserve(outer.size() * inner.size());
  for (const Tap& a : outer) {
    for (const Tap& b : inner) taps.push_back({a.offset + b.offset, a.weight * b.weight});
  }
  return taps;
}

}  // namespace

Tensor grid_sampler_impl(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                         int64_t padding_mode, bool align_corners) {
  const char* const op = "grid_sample";
  const int64_t dims = input.dim() - 2;
  ANDON_CHECK(dims == 2 || dims == 3, "{}: input must be 4-D or 5-D, got shape {}", op,
              input.sizes());
  ANDON_CHECK(grid.dim() == input.dim() && grid.size(0) == input.size(0) && grid.size(-1) == dims,
              "{}: grid must have the input's rank and batch size, and {} coordinates in its last "
              "dim, got shape {} for {}",
              op, dims, grid.sizes(), input.sizes());
  per_dim(op, "the input's size", input.sizes().slice(2), dims, 1);
  ANDON_CHECK(
      interpolation_mode >= 0 && interpolation_mode <= 2 && padding_mode >= 0 && padding_mode <= 2,
      "{}: the modes must be 0, 1 or 2, got {} and {}", op, interpolation_mode, padding_mode);
  const auto interpolation = static_cast<Interpolation>(interpolation_mode);
  ANDON_CHECK(interpolation != Interpolation::Cubic || dims == 2,
              "{}: bicubic needs a 4-D input, got shape {}", op, input.sizes());
  check_floating(op, input);
  check_same_dtype(op, "grid", grid, input);

  const Tensor planes = constant_pad_nd(widened(input).flatten(2), {0, 1}, 0);
  const int64_t zero_at = planes.size(2) - 1;
  const Tensor points = widened(grid).flatten(1, -2).unsqueeze(1);
  std::vector<Tap> taps;
  for (int64_t d = 0, stride = 1; d < dims; ++d) {
    const Axis axis{input.size(-1 - d), stride, zero_at, static_cast<Border>(padding_mode),
                    align_corners};
    std::vector<Tap> along = axis.taps(points.select(-1, d), interpolation);
    taps = d == 0 ? std::move(along) : each_with_each(along, taps);
    stride *= axis.size;
  }
  Tensor sum;
  for (const Tap& tap : taps) {
    const Tensor index = tap.offset.clamp_max(zero_at).expand({-1, input.size(1), -1});
    const Tensor term = planes.gather(2, index) * tap.weight;
    sum = sum.defined() ? sum + term : term;
  }
  return narrowed(sum.unflatten(2, grid.sizes().slice(1, dims)), input.dtype());
}

Tensor affine_grid_generator_impl(const Tensor& theta, IntArrayRef size, bool align_corners) {
  const char* const op = "affine_grid";
  ANDON_CHECK_VALUE(theta.is_floating_point(), "{}: theta must be floating, got {}", op,
                    theta.dtype());
  ANDON_CHECK_IMPLEMENTED(size.size() == 4 || size.size() == 5,
                          "{}: size must have 4 or 5 dims, got {}", op, size);
  const auto dims = static_cast<int64_t>(size.size()) - 2;
  ANDON_CHECK_VALUE(theta.dim() == 3 && theta.size(1) == dims && theta.size(2) == dims + 1,
                    "{}: theta must have shape [N, {}, {}] for size {}, got {}", op, dims, dims + 1,
                    size, theta.sizes());
  for (const int64_t each : size) {
    ANDON_CHECK_VALUE(each > 0 && each <= kMaxWindowOption, "{}: sizes must be in [1, {}], got {}",
                      op, kMaxWindowOption, size);
  }
  ANDON_CHECK(theta.size(0) == size[0], "{}: there must be {} matrices for size {}, got shape {}",
              op, size[0], size, theta.sizes());

  const Tensor maps = widened(theta);
  Shape sizes(size.slice(2));
  sizes.push_back(dims + 1);
  const Tensor points = maps.new_ones(sizes);
  for (int64_t d = 0; d < dims; ++d) {
    const int64_t count = sizes[d];
    const double end = count > 1 && align_corners ? 1 : 1 - 1 / static_cast<double>(count);
    points.select(-1, dims - 1 - d)
        .transpose(d, -1)
        .copy_(linspace(-end, end, count, maps.options()));
  }
  const Tensor grid = points.flatten(0, -2).expand({size[0], -1, -1}).bmm(maps.transpose(1, 2));
  return narrowed(grid.unflatten(1, size.slice(2)), theta.dtype());
}

}  // namespace andon
