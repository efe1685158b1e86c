#include <algorithm>
#include <cmath>

#include "andon/generated/pool.h"
#include "andon/generated/upsample_impl.h"
#include "andon/ops/axis_map.h"
#include "andon/ops/layout.h"
#include "andon/ops/support.h"
#include "andon/ops/window.h"

namespace andon {
namespace {

using Scale = std::optional<double>;
using Factors = std::optional<ArrayRef<double>>;

struct Method {
  Filter filter;
  bool align_corners;
  // Depth, height and width. One that is not positive counts as absent.
  std::array<Scale, 3> scales;

  bool picks() const { return filter == Filter::Nearest || filter == Filter::NearestExact; }
};

Filter filter_named(const char* op, std::string_view name) {
  constexpr std::array<std::string_view, 7> kNames = {
      "nearest", "nearest-exact", "linear", "cubic", "linear-aa", "cubic-aa", "lanczos-aa"};
  const auto* const found = std::find(kNames.data(), kNames.data() + kNames.size(), name);
  ANDON_CHECK_VALUE(found != kNames.data() + kNames.size(), "{}: there is no filter '{}'", op,
                    name);
  return static_cast<Filter>(found - kNames.data());
}

void check_rank(const char* op, const Tensor& input, size_t dims) {
  ANDON_CHECK(dims >= 1 && dims <= 3 && input.sizes().size() == dims + 2,
              "{}: input must have a batch dim, a channel dim and {} more, at most 3, got shape {}",
              op, dims, input.sizes());
}

// For the transpose, `tensor` is the result's gradient and `wanted` the input's size.
Tensor resize(const char* op, const Tensor& tensor, size_t dims, IntArrayRef wanted, Method method,
              bool is_transposed = false) {
  check_rank(op, tensor, dims);
  const Shape from = per_dim(op, "the input's size", tensor.sizes().slice(2), dims, 1);
  const Shape to = per_dim(op, "output_size", wanted, dims, 1);
  ANDON_CHECK(tensor.size(1) > 0, "{}: input must have a channel, got shape {}", op,
              tensor.sizes());
  const bool takes_bytes = !is_transposed && (method.picks() || dims == 2);
  if (tensor.dtype() != kUInt8 || !takes_bytes) check_floating(op, tensor);
  for (Scale& scale : method.scales) {
    if (scale && *scale <= 0) scale.reset();
    ANDON_CHECK(!scale || (*scale >= 0x1p-40 && *scale <= 0x1p40),
                "{}: a scale must be in [2^-40, 2^40], got {}", op, scale.value_or(0));
  }
  const Applies how = is_transposed    ? Applies::Transposed
                      : method.picks() ? Applies::Picking
                                       : Applies::Mixing;
  return apply_maps(op, how, tensor, to, suggested_format(tensor), [&](size_t d) {
    return resizing(method.filter, is_transposed ? to[d] : from[d], is_transposed ? from[d] : to[d],
                    method.align_corners, method.scales[3 - dims + d], tensor.dtype());
  });
}

// The size that a call asks for, outright or by factors.
struct Target {
  Target(const char* op, const Tensor& input, size_t dims, OptionalIntArrayRef size,
         Factors factors) {
    check_rank(op, input, dims);
    ANDON_CHECK(size.has_value() != factors.has_value(),
                "{}: exactly one of output_size and scale_factors must be given", op);
    const size_t count = size ? size->size() : factors.value_or(ArrayRef<double>()).size();
    ANDON_CHECK(count == dims, "{}: there must be {} sizes or factors, got {}", op, dims, count);
    if (size) sizes = *size;
    for (size_t d = 0; factors && d < dims; ++d) {
      const double factor = (*factors)[d];
      const double scaled = static_cast<double>(input.sizes()[d + 2]) * factor;
      ANDON_CHECK(scaled >= 0 && scaled <= kMaxWindowOption,
                  "{}: a scale factor must give a size in [1, {}], got {} for shape {}", op,
                  kMaxWindowOption, factor, input.sizes());
      sizes.push_back(static_cast<int64_t>(scaled));
      scales[d] = factor;
    }
  }

  Shape sizes;
  std::array<Scale, 3> scales;
};

void check_mode(const Tensor& input, std::string_view mode, std::optional<bool> align_corners,
                bool antialias) {
  const bool is_image_mode = mode == "bilinear" || mode == "bicubic" || mode == "lanczos";
  const bool takes_any_rank = mode == "nearest" || mode == "nearest-exact" || mode == "area";
  ANDON_CHECK_VALUE(!takes_any_rank || !align_corners,
                    "interpolate: mode '{}' takes no align_corners", mode);
  ANDON_CHECK_VALUE(!antialias || (is_image_mode && input.dim() == 4),
                    "interpolate: antialias needs a 4-D input and mode 'bilinear', 'bicubic' or "
                    "'lanczos', got shape {} and '{}'",
                    input.sizes(), mode);
  ANDON_CHECK_IMPLEMENTED(
      takes_any_rank || is_image_mode || mode == "linear" || mode == "trilinear",
      "interpolate: mode must be 'nearest', 'nearest-exact', 'linear', 'bilinear', "
      "'bicubic', 'lanczos', 'trilinear' or 'area', got '{}'",
      mode);
  ANDON_CHECK_IMPLEMENTED(input.dim() >= 3 && input.dim() <= 5,
                          "interpolate: input must be 3-D, 4-D or 5-D, got shape {}",
                          input.sizes());
  const int64_t rank = is_image_mode ? 4 : mode == "linear" ? 3 : 5;
  ANDON_CHECK_IMPLEMENTED(takes_any_rank || input.dim() == rank,
                          "interpolate: mode '{}' needs a {}-D input, got shape {}", mode, rank,
                          input.sizes());
  ANDON_CHECK_VALUE(mode != "lanczos" || (antialias && align_corners != true),
                    "interpolate: mode 'lanczos' needs antialias=True, and cannot align corners");
}

}  // namespace

Tensor interpolate_impl(const Tensor& input, OptionalIntArrayRef size, Factors scale_factor,
                        std::string_view mode, std::optional<bool> align_corners,
                        std::optional<bool> recompute_scale_factor, bool antialias) {
  ANDON_CHECK_VALUE(size.has_value() != scale_factor.has_value(),
                    "interpolate: exactly one of size and scale_factor must be given");
  ANDON_CHECK_VALUE(!size || recompute_scale_factor != true,
                    "interpolate: recompute_scale_factor needs a scale_factor, not a size");
  check_mode(input, mode, align_corners, antialias);
  const size_t dims = input.sizes().size() - 2;
  const size_t count = size ? size->size() : scale_factor.value_or(ArrayRef<double>()).size();
  ANDON_CHECK_VALUE(
      count == dims,
      "interpolate: {} must have a value for each of the {} spatial dims of shape {}, got {}",
      size ? "size" : "scale_factor", dims, input.sizes(), count);
  const Target to("interpolate", input, dims, size, scale_factor);
  const IntArrayRef sizes = to.sizes;
  const auto [a, b, c] = recompute_scale_factor == true ? std::array<Scale, 3>() : to.scales;
  const bool align = align_corners.value_or(false);
  if (mode == "area") {
    return std::array{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}[dims - 1](
        input, sizes);
  }
  if (mode == "nearest") {
    return dims == 1   ? upsample_nearest1d(input, sizes, a)
           : dims == 2 ? upsample_nearest2d(input, sizes, a, b)
                       : upsample_nearest3d(input, sizes, a, b, c);
  }
  if (mode == "nearest-exact") {
    return dims == 1   ? _upsample_nearest_exact1d(input, sizes, a)
           : dims == 2 ? _upsample_nearest_exact2d(input, sizes, a, b)
                       : _upsample_nearest_exact3d(input, sizes, a, b, c);
  }
  if (mode == "linear") return upsample_linear1d(input, sizes, align, a);
  if (mode == "trilinear") return upsample_trilinear3d(input, sizes, align, a, b, c);
  if (mode == "lanczos") return _upsample_lanczos2d_aa(input, sizes, align, a, b);
  if (mode == "bilinear") {
    return antialias ? _upsample_bilinear2d_aa(input, sizes, align, a, b)
                     : upsample_bilinear2d(input, sizes, align, a, b);
  }
  return antialias ? _upsample_bicubic2d_aa(input, sizes, align, a, b)
                   : upsample_bicubic2d(input, sizes, align, a, b);
}

Tensor resample_impl(const Tensor& self, IntArrayRef output_size, std::string_view filter,
                     bool align_corners, Scale scales_d, Scale scales_h, Scale scales_w) {
  const char* const op = "_resample";
  return resize(op, self, output_size.size(), output_size,
                {filter_named(op, filter), align_corners, {scales_d, scales_h, scales_w}});
}

Tensor resample_backward_impl(const Tensor& grad_output, IntArrayRef input_size,
                              std::string_view filter, bool align_corners, Scale scales_d,
                              Scale scales_h, Scale scales_w) {
  const char* const op = "_resample_backward";
  return resize(op, grad_output, input_size.size(), input_size,
                {filter_named(op, filter), align_corners, {scales_d, scales_h, scales_w}}, true);
}

Tensor upsample_nearest1d_impl(const Tensor& self, IntArrayRef output_size, Scale scales) {
  return resize("upsample_nearest1d", self, 1, output_size,
                {Filter::Nearest, false, {std::nullopt, std::nullopt, scales}});
}

Tensor upsample_nearest1d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                               Factors scale_factors) {
  const Target to("upsample_nearest1d", input, 1, output_size, scale_factors);
  return upsample_nearest1d(input, to.sizes, to.scales[0]);
}

Tensor upsample_nearest2d_impl(const Tensor& self, IntArrayRef output_size, Scale scales_h,
                               Scale scales_w) {
  return resize("upsample_nearest2d", self, 2, output_size,
                {Filter::Nearest, false, {std::nullopt, scales_h, scales_w}});
}

Tensor upsample_nearest2d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                               Factors scale_factors) {
  const Target to("upsample_nearest2d", input, 2, output_size, scale_factors);
  return upsample_nearest2d(input, to.sizes, to.scales[0], to.scales[1]);
}

Tensor upsample_nearest3d_impl(const Tensor& self, IntArrayRef output_size, Scale scales_d,
                               Scale scales_h, Scale scales_w) {
  return resize("upsample_nearest3d", self, 3, output_size,
                {Filter::Nearest, false, {scales_d, scales_h, scales_w}});
}

Tensor upsample_nearest3d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                               Factors scale_factors) {
  const Target to("upsample_nearest3d", input, 3, output_size, scale_factors);
  return upsample_nearest3d(input, to.sizes, to.scales[0], to.scales[1], to.scales[2]);
}

Tensor upsample_nearest_exact1d_impl(const Tensor& self, IntArrayRef output_size, Scale scales) {
  return resize("_upsample_nearest_exact1d", self, 1, output_size,
                {Filter::NearestExact, false, {std::nullopt, std::nullopt, scales}});
}

Tensor upsample_nearest_exact1d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                     Factors scale_factors) {
  const Target to("_upsample_nearest_exact1d", input, 1, output_size, scale_factors);
  return _upsample_nearest_exact1d(input, to.sizes, to.scales[0]);
}

Tensor upsample_nearest_exact2d_impl(const Tensor& self, IntArrayRef output_size, Scale scales_h,
                                     Scale scales_w) {
  return resize("_upsample_nearest_exact2d", self, 2, output_size,
                {Filter::NearestExact, false, {std::nullopt, scales_h, scales_w}});
}

Tensor upsample_nearest_exact2d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                     Factors scale_factors) {
  const Target to("_upsample_nearest_exact2d", input, 2, output_size, scale_factors);
  return _upsample_nearest_exact2d(input, to.sizes, to.scales[0], to.scales[1]);
}

Tensor upsample_nearest_exact3d_impl(const Tensor& self, IntArrayRef output_size, Scale scales_d,
                                     Scale scales_h, Scale scales_w) {
  return resize("_upsample_nearest_exact3d", self, 3, output_size,
                {Filter::NearestExact, false, {scales_d, scales_h, scales_w}});
}

Tensor upsample_nearest_exact3d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                     Factors scale_factors) {
  const Target to("_upsample_nearest_exact3d", input, 3, output_size, scale_factors);
  return _upsample_nearest_exact3d(input, to.sizes, to.scales[0], to.scales[1], to.scales[2]);
}

Tensor upsample_linear1d_impl(const Tensor& self, IntArrayRef output_size, bool align_corners,
                              Scale scales) {
  return resize("upsample_linear1d", self, 1, output_size,
                {Filter::Linear, align_corners, {std::nullopt, std::nullopt, scales}});
}

Tensor upsample_linear1d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                              bool align_corners, Factors scale_factors) {
  const Target to("upsample_linear1d", input, 1, output_size, scale_factors);
  return upsample_linear1d(input, to.sizes, align_corners, to.scales[0]);
}

Tensor upsample_bilinear2d_impl(const Tensor& self, IntArrayRef output_size, bool align_corners,
                                Scale scales_h, Scale scales_w) {
  return resize("upsample_bilinear2d", self, 2, output_size,
                {Filter::Linear, align_corners, {std::nullopt, scales_h, scales_w}});
}

Tensor upsample_bilinear2d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                bool align_corners, Factors scale_factors) {
  const Target to("upsample_bilinear2d", input, 2, output_size, scale_factors);
  return upsample_bilinear2d(input, to.sizes, align_corners, to.scales[0], to.scales[1]);
}

Tensor upsample_trilinear3d_impl(const Tensor& self, IntArrayRef output_size, bool align_corners,
                                 Scale scales_d, Scale scales_h, Scale scales_w) {
  return resize("upsample_trilinear3d", self, 3, output_size,
                {Filter::Linear, align_corners, {scales_d, scales_h, scales_w}});
}

Tensor upsample_trilinear3d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                 bool align_corners, Factors scale_factors) {
  const Target to("upsample_trilinear3d", input, 3, output_size, scale_factors);
  return upsample_trilinear3d(input, to.sizes, align_corners, to.scales[0], to.scales[1],
                              to.scales[2]);
}

Tensor upsample_bicubic2d_impl(const Tensor& self, IntArrayRef output_size, bool align_corners,
                               Scale scales_h, Scale scales_w) {
  return resize("upsample_bicubic2d", self, 2, output_size,
                {Filter::Cubic, align_corners, {std::nullopt, scales_h, scales_w}});
}

Tensor upsample_bicubic2d_impl(const Tensor& input, OptionalIntArrayRef output_size,
                               bool align_corners, Factors scale_factors) {
  const Target to("upsample_bicubic2d", input, 2, output_size, scale_factors);
  return upsample_bicubic2d(input, to.sizes, align_corners, to.scales[0], to.scales[1]);
}

Tensor upsample_bilinear2d_aa_impl(const Tensor& self, IntArrayRef output_size, bool align_corners,
                                   Scale scales_h, Scale scales_w) {
  return resize("_upsample_bilinear2d_aa", self, 2, output_size,
                {Filter::LinearAa, align_corners, {std::nullopt, scales_h, scales_w}});
}

Tensor upsample_bilinear2d_aa_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                   bool align_corners, Factors scale_factors) {
  const Target to("_upsample_bilinear2d_aa", input, 2, output_size, scale_factors);
  return _upsample_bilinear2d_aa(input, to.sizes, align_corners, to.scales[0], to.scales[1]);
}

Tensor upsample_bicubic2d_aa_impl(const Tensor& self, IntArrayRef output_size, bool align_corners,
                                  Scale scales_h, Scale scales_w) {
  return resize("_upsample_bicubic2d_aa", self, 2, output_size,
                {Filter::CubicAa, align_corners, {std::nullopt, scales_h, scales_w}});
}

Tensor upsample_bicubic2d_aa_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                  bool align_corners, Factors scale_factors) {
  const Target to("_upsample_bicubic2d_aa", input, 2, output_size, scale_factors);
  return _upsample_bicubic2d_aa(input, to.sizes, align_corners, to.scales[0], to.scales[1]);
}

Tensor upsample_lanczos2d_aa_impl(const Tensor& self, IntArrayRef output_size, bool align_corners,
                                  Scale scales_h, Scale scales_w) {
  return resize("_upsample_lanczos2d_aa", self, 2, output_size,
                {Filter::LanczosAa, align_corners, {std::nullopt, scales_h, scales_w}});
}

Tensor upsample_lanczos2d_aa_impl(const Tensor& input, OptionalIntArrayRef output_size,
                                  bool align_corners, Factors scale_factors) {
  const Target to("_upsample_lanczos2d_aa", input, 2, output_size, scale_factors);
  return _upsample_lanczos2d_aa(input, to.sizes, align_corners, to.scales[0], to.scales[1]);
}

}  // namespace andon
