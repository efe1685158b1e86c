#include "andon/nn/vision_functional.h"

#include "andon/generated/conv.h"
#include "andon/generated/pixels.h"
#include "andon/generated/pool.h"
#include "andon/generated/upsample.h"
#include "andon/generated/warp.h"

namespace andon::nn::functional {

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose1dFuncOptions& options) {
  return andon::conv_transpose1d(input, weight, options.bias(), options.stride(), options.padding(),
                                 options.output_padding(), options.groups(), options.dilation());
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose2dFuncOptions& options) {
  return andon::conv_transpose2d(input, weight, options.bias(), options.stride(), options.padding(),
                                 options.output_padding(), options.groups(), options.dilation());
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose3dFuncOptions& options) {
  return andon::conv_transpose3d(input, weight, options.bias(), options.stride(), options.padding(),
                                 options.output_padding(), options.groups(), options.dilation());
}

Tensor max_pool3d(const Tensor& input, const MaxPool3dOptions& options) {
  return andon::max_pool3d(input, options.kernel_size(), options.stride(), options.padding(),
                           options.dilation(), options.ceil_mode());
}

std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& input,
                                                   const MaxPool3dOptions& options) {
  return andon::max_pool3d_with_indices(input, options.kernel_size(), options.stride(),
                                        options.padding(), options.dilation(), options.ceil_mode());
}

Tensor avg_pool3d(const Tensor& input, const AvgPool3dOptions& options) {
  return andon::avg_pool3d(input, options.kernel_size(), options.stride(), options.padding(),
                           options.ceil_mode(), options.count_include_pad(),
                           options.divisor_override());
}

Tensor adaptive_avg_pool3d(const Tensor& input, const AdaptiveAvgPool3dOptions& options) {
  return andon::adaptive_avg_pool3d(input, options.output_size().of(input));
}

Tensor adaptive_max_pool3d(const Tensor& input, const AdaptiveMaxPool3dOptions& options) {
  return std::get<0>(adaptive_max_pool3d_with_indices(input, options));
}

std::tuple<Tensor, Tensor> adaptive_max_pool1d_with_indices(
    const Tensor& input, const AdaptiveMaxPool1dOptions& options) {
  return andon::adaptive_max_pool1d(input, options.output_size().of(input));
}

std::tuple<Tensor, Tensor> adaptive_max_pool2d_with_indices(
    const Tensor& input, const AdaptiveMaxPool2dOptions& options) {
  return andon::adaptive_max_pool2d(input, options.output_size().of(input));
}

std::tuple<Tensor, Tensor> adaptive_max_pool3d_with_indices(
    const Tensor& input, const AdaptiveMaxPool3dOptions& options) {
  return andon::adaptive_max_pool3d(input, options.output_size().of(input));
}

Tensor max_unpool1d(const Tensor& input, const Tensor& indices, const MaxUnpool1dOptions& options) {
  return _max_unpool(input, indices, 1, options.kernel_size(), options.stride(), options.padding(),
                     options.output_size());
}

Tensor max_unpool2d(const Tensor& input, const Tensor& indices, const MaxUnpool2dOptions& options) {
  return _max_unpool(input, indices, 2, options.kernel_size(), options.stride(), options.padding(),
                     options.output_size());
}

Tensor max_unpool3d(const Tensor& input, const Tensor& indices, const MaxUnpool3dOptions& options) {
  return _max_unpool(input, indices, 3, options.kernel_size(), options.stride(), options.padding(),
                     options.output_size());
}

Tensor lp_pool1d(const Tensor& input, const LPPool1dOptions& options) {
  return _lp_pool(input, 1, options.norm_type(), options.kernel_size(), options.stride(),
                  options.ceil_mode());
}

Tensor lp_pool2d(const Tensor& input, const LPPool2dOptions& options) {
  return _lp_pool(input, 2, options.norm_type(), options.kernel_size(), options.stride(),
                  options.ceil_mode());
}

Tensor lp_pool3d(const Tensor& input, const LPPool3dOptions& options) {
  return _lp_pool(input, 3, options.norm_type(), options.kernel_size(), options.stride(),
                  options.ceil_mode());
}

Tensor interpolate(const Tensor& input, const InterpolateFuncOptions& options) {
  std::optional<ArrayRef<double>> factors;
  if (const auto& given = options.scale_factor()) factors = *given;
  return _interpolate(input, options.size(), factors, options.mode(), options.align_corners(),
                      options.recompute_scale_factor(), options.antialias());
}

Tensor pixel_shuffle(const Tensor& input, const PixelShuffleOptions& options) {
  return andon::pixel_shuffle(input, options.upscale_factor());
}

Tensor pixel_unshuffle(const Tensor& input, const PixelUnshuffleOptions& options) {
  return andon::pixel_unshuffle(input, options.downscale_factor());
}

Tensor channel_shuffle(const Tensor& input, const ChannelShuffleOptions& options) {
  return andon::channel_shuffle(input, options.groups());
}

Tensor unfold(const Tensor& input, const UnfoldOptions& options) {
  return im2col(input, options.kernel_size(), options.dilation(), options.padding(),
                options.stride());
}

Tensor fold(const Tensor& input, const FoldOptions& options) {
  return col2im(input, options.output_size(), options.kernel_size(), options.dilation(),
                options.padding(), options.stride());
}

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleFuncOptions& options) {
  const std::string_view mode = options.mode();
  const PadMode padding = options.padding_mode();
  ANDON_CHECK_VALUE(mode == kBilinear || mode == kNearest || mode == kBicubic,
                    "grid_sample: mode must be kBilinear, kNearest or kBicubic, got '{}'", mode);
  ANDON_CHECK_VALUE(padding != kCircular,
                    "grid_sample: padding_mode must be kZeros, kBorder or kReflection");
  return grid_sampler(input, grid,
                      mode == kBilinear  ? 0
                      : mode == kNearest ? 1
                                         : 2,
                      padding == kZeros    ? 0
                      : padding == kBorder ? 1
                                           : 2,
                      options.align_corners().value_or(false));
}

Tensor affine_grid(const Tensor& theta, IntArrayRef size, bool align_corners) {
  return affine_grid_generator(theta, size, align_corners);
}

}  // namespace andon::nn::functional
