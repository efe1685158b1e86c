// The settings of the layers that pad, resize and rearrange images.
#pragma once

#include "andon/nn/layer_options.h"

namespace andon {

/// Interpolation takes these, and `kLinear`, by the names that Python uses.
constexpr std::string_view kNearest = "nearest", kNearestExact = "nearest-exact", kArea = "area",
                           kBilinear = "bilinear", kBicubic = "bicubic", kLanczos = "lanczos",
                           kTrilinear = "trilinear";

/// What `grid_sample` reads outside an image, besides `kZeros`.
constexpr auto kBorder = PadMode::Replicate, kReflection = PadMode::Reflect;

namespace nn {

template <size_t D>
struct PadOptions {
  /// The amounts before and after each dim, the last dim first.
  PadOptions(ExpandingArray<2 * D> padding) : padding_(padding) {}
  ANDON_ARG(ExpandingArray<2 * D>, padding);
};
using ZeroPad1dOptions = PadOptions<1>;
using ZeroPad2dOptions = PadOptions<2>;
using ZeroPad3dOptions = PadOptions<3>;
using ReflectionPad1dOptions = PadOptions<1>;
using ReflectionPad2dOptions = PadOptions<2>;
using ReflectionPad3dOptions = PadOptions<3>;
using ReplicationPad1dOptions = PadOptions<1>;
using ReplicationPad2dOptions = PadOptions<2>;
using ReplicationPad3dOptions = PadOptions<3>;
using CircularPad1dOptions = PadOptions<1>;
using CircularPad2dOptions = PadOptions<2>;
using CircularPad3dOptions = PadOptions<3>;

template <size_t D>
struct ConstantPadOptions {
  ConstantPadOptions(ExpandingArray<2 * D> padding, double value)
      : padding_(padding), value_(value) {}
  ANDON_ARG(ExpandingArray<2 * D>, padding);
  ANDON_ARG(double, value);
};
using ConstantPad1dOptions = ConstantPadOptions<1>;
using ConstantPad2dOptions = ConstantPadOptions<2>;
using ConstantPad3dOptions = ConstantPadOptions<3>;

struct UpsampleOptions {
  using mode_t = std::string_view;
  ANDON_ARG(std::optional<std::vector<int64_t>>, size);
  ANDON_ARG(std::optional<std::vector<double>>, scale_factor);
  ANDON_ARG(mode_t, mode) = kNearest;
  ANDON_ARG(std::optional<bool>, align_corners);
  ANDON_ARG(std::optional<bool>, recompute_scale_factor);
  ANDON_ARG(bool, antialias) = false;
};

struct UpsamplingNearest2dOptions {
  ANDON_ARG(std::optional<std::vector<int64_t>>, size);
  ANDON_ARG(std::optional<std::vector<double>>, scale_factor);
};
using UpsamplingBilinear2dOptions = UpsamplingNearest2dOptions;

struct PixelShuffleOptions {
  PixelShuffleOptions(int64_t upscale_factor) : upscale_factor_(upscale_factor) {}
  ANDON_ARG(int64_t, upscale_factor);
};

struct PixelUnshuffleOptions {
  PixelUnshuffleOptions(int64_t downscale_factor) : downscale_factor_(downscale_factor) {}
  ANDON_ARG(int64_t, downscale_factor);
};

struct ChannelShuffleOptions {
  ChannelShuffleOptions(int64_t groups) : groups_(groups) {}
  ANDON_ARG(int64_t, groups);
};

struct UnfoldOptions {
  UnfoldOptions(ExpandingArray<2> kernel_size) : kernel_size_(kernel_size) {}
  ANDON_ARG(ExpandingArray<2>, kernel_size);
  ANDON_ARG(ExpandingArray<2>, dilation) = 1;
  ANDON_ARG(ExpandingArray<2>, padding) = 0;
  ANDON_ARG(ExpandingArray<2>, stride) = 1;
};

struct FoldOptions {
  FoldOptions(ExpandingArray<2> output_size, ExpandingArray<2> kernel_size)
      : output_size_(output_size), kernel_size_(kernel_size) {}
  ANDON_ARG(ExpandingArray<2>, output_size);
  ANDON_ARG(ExpandingArray<2>, kernel_size);
  ANDON_ARG(ExpandingArray<2>, dilation) = 1;
  ANDON_ARG(ExpandingArray<2>, padding) = 0;
  ANDON_ARG(ExpandingArray<2>, stride) = 1;
};

template <size_t D>
struct MaxUnpoolOptions {
  MaxUnpoolOptions(ExpandingArray<D> kernel_size)
      : kernel_size_(kernel_size), stride_(kernel_size) {}
  ANDON_ARG(ExpandingArray<D>, kernel_size);
  ANDON_ARG(ExpandingArray<D>, stride);
  ANDON_ARG(ExpandingArray<D>, padding) = 0;
  /// Chooses among the sizes that the pooled tensor may have had.
  ANDON_ARG(std::optional<std::vector<int64_t>>, output_size);
};
using MaxUnpool1dOptions = MaxUnpoolOptions<1>;
using MaxUnpool2dOptions = MaxUnpoolOptions<2>;
using MaxUnpool3dOptions = MaxUnpoolOptions<3>;

template <size_t D>
struct LPPoolOptions {
  LPPoolOptions(double norm_type, ExpandingArray<D> kernel_size)
      : norm_type_(norm_type), kernel_size_(kernel_size), stride_(kernel_size) {}
  ANDON_ARG(double, norm_type);
  ANDON_ARG(ExpandingArray<D>, kernel_size);
  ANDON_ARG(ExpandingArray<D>, stride);
  ANDON_ARG(bool, ceil_mode) = false;
};
using LPPool1dOptions = LPPoolOptions<1>;
using LPPool2dOptions = LPPoolOptions<2>;
using LPPool3dOptions = LPPoolOptions<3>;

}  // namespace nn
}  // namespace andon
