// The functions of volumes, and those that resize and rearrange images.
#pragma once

#include "andon/nn/functional.h"
#include "andon/nn/vision_options.h"

namespace andon::nn::functional {

// These take the options of their layer.
using MaxPool3dFuncOptions = MaxPool3dOptions;
using AvgPool3dFuncOptions = AvgPool3dOptions;
using AdaptiveAvgPool3dFuncOptions = AdaptiveAvgPool3dOptions;
using AdaptiveMaxPool3dFuncOptions = AdaptiveMaxPool3dOptions;
using MaxUnpool1dFuncOptions = MaxUnpool1dOptions;
using MaxUnpool2dFuncOptions = MaxUnpool2dOptions;
using MaxUnpool3dFuncOptions = MaxUnpool3dOptions;
using LPPool1dFuncOptions = LPPool1dOptions;
using LPPool2dFuncOptions = LPPool2dOptions;
using LPPool3dFuncOptions = LPPool3dOptions;
using PixelShuffleFuncOptions = PixelShuffleOptions;
using PixelUnshuffleFuncOptions = PixelUnshuffleOptions;
using ChannelShuffleFuncOptions = ChannelShuffleOptions;
using FoldFuncOptions = FoldOptions;
using UnfoldFuncOptions = UnfoldOptions;
using InterpolateFuncOptions = UpsampleOptions;

using Conv3dFuncOptions = ConvFuncOptions<3>;

template <size_t D>
struct ConvTransposeFuncOptions {
  ANDON_ARG(Tensor, bias);
  ANDON_ARG(ExpandingArray<D>, stride) = 1;
  ANDON_ARG(ExpandingArray<D>, padding) = 0;
  ANDON_ARG(ExpandingArray<D>, output_padding) = 0;
  ANDON_ARG(int64_t, groups) = 1;
  ANDON_ARG(ExpandingArray<D>, dilation) = 1;
};
using ConvTranspose1dFuncOptions = ConvTransposeFuncOptions<1>;
using ConvTranspose2dFuncOptions = ConvTransposeFuncOptions<2>;
using ConvTranspose3dFuncOptions = ConvTransposeFuncOptions<3>;

struct GridSampleFuncOptions {
  /// `kBilinear`, `kNearest` or `kBicubic`.
  ANDON_ARG(std::string_view, mode) = kBilinear;
  /// `kZeros`, `kBorder` or `kReflection`.
  ANDON_ARG(PadMode, padding_mode) = kZeros;
  ANDON_ARG(std::optional<bool>, align_corners);
};

ANDON_API Tensor conv3d(const Tensor& input, const Tensor& weight,
                        const Conv3dFuncOptions& options = {});
ANDON_API Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                                  const ConvTranspose1dFuncOptions& options = {});
ANDON_API Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                                  const ConvTranspose2dFuncOptions& options = {});
ANDON_API Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                                  const ConvTranspose3dFuncOptions& options = {});

ANDON_API Tensor max_pool3d(const Tensor& input, const MaxPool3dOptions& options);
ANDON_API std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& input,
                                                             const MaxPool3dOptions& options);
ANDON_API Tensor avg_pool3d(const Tensor& input, const AvgPool3dOptions& options);
ANDON_API Tensor adaptive_avg_pool3d(const Tensor& input, const AdaptiveAvgPool3dOptions& options);
ANDON_API Tensor adaptive_max_pool3d(const Tensor& input, const AdaptiveMaxPool3dOptions& options);
ANDON_API std::tuple<Tensor, Tensor> adaptive_max_pool1d_with_indices(
    const Tensor& input, const AdaptiveMaxPool1dOptions& options);
ANDON_API std::tuple<Tensor, Tensor> adaptive_max_pool2d_with_indices(
    const Tensor& input, const AdaptiveMaxPool2dOptions& options);
ANDON_API std::tuple<Tensor, Tensor> adaptive_max_pool3d_with_indices(
    const Tensor& input, const AdaptiveMaxPool3dOptions& options);
ANDON_API Tensor max_unpool1d(const Tensor& input, const Tensor& indices,
                              const MaxUnpool1dOptions& options);
ANDON_API Tensor max_unpool2d(const Tensor& input, const Tensor& indices,
                              const MaxUnpool2dOptions& options);
ANDON_API Tensor max_unpool3d(const Tensor& input, const Tensor& indices,
                              const MaxUnpool3dOptions& options);
ANDON_API Tensor lp_pool1d(const Tensor& input, const LPPool1dOptions& options);
ANDON_API Tensor lp_pool2d(const Tensor& input, const LPPool2dOptions& options);
ANDON_API Tensor lp_pool3d(const Tensor& input, const LPPool3dOptions& options);

ANDON_API Tensor interpolate(const Tensor& input, const InterpolateFuncOptions& options = {});
ANDON_API Tensor pixel_shuffle(const Tensor& input, const PixelShuffleOptions& options);
ANDON_API Tensor pixel_unshuffle(const Tensor& input, const PixelUnshuffleOptions& options);
ANDON_API Tensor channel_shuffle(const Tensor& input, const ChannelShuffleOptions& options);
ANDON_API Tensor unfold(const Tensor& input, const UnfoldOptions& options);
ANDON_API Tensor fold(const Tensor& input, const FoldOptions& options);
ANDON_API Tensor grid_sample(const Tensor& input, const Tensor& grid,
                             const GridSampleFuncOptions& options = {});
ANDON_API Tensor affine_grid(const Tensor& theta, IntArrayRef size, bool align_corners = false);

}  // namespace andon::nn::functional
