#include "andon/nn/modules/vision.h"

#include <gtest/gtest.h>

#include "andon/generated/functions.h"
#include "andon/nn/modules/container.h"
#include "andon/nn/modules/layers.h"
#include "andon/ops/operators.h"

namespace andon {
namespace {

namespace F = nn::functional;
using Values = std::vector<float>;
using Sizes = std::vector<int64_t>;

Values values_of(const Tensor& tensor) {
  const Tensor dense = tensor.contiguous();
  return {dense.data_ptr<float>(), dense.data_ptr<float>() + dense.numel()};
}

Tensor ramp(IntArrayRef sizes) {
  return arange(static_cast<double>(checked_numel("ramp", sizes))).view(sizes);
}

TEST(Vision, VolumeConvolutionsPassOnTheirOptions) {
  const Tensor x = ramp({1, 2, 3, 4, 5}).sin();
  const nn::Conv3d conv(nn::Conv3dOptions(2, 4, 3).padding(kSame).padding_mode(kReflect).groups(2));
  EXPECT_TRUE(
      equal(conv(x), conv3d(reflection_pad3d(x, {1}), conv->weight, conv->bias, 1, "valid", 1, 2)));
  EXPECT_EQ(F::conv3d(x, conv->weight, F::Conv3dFuncOptions().padding(kSame).groups(2)).size(4), 5);

  const nn::ConvTranspose3d up(nn::ConvTranspose3dOptions(2, 3, 2).stride(2));
  const Tensor y = up->forward(x, Sizes{7, 8, 11});
  EXPECT_EQ(y.sizes().vec(), (Sizes{1, 3, 7, 8, 11}));
  const auto call =
      F::ConvTranspose3dFuncOptions().bias(up->bias).stride(2).output_padding({1, 0, 1});
  EXPECT_TRUE(equal(y, F::conv_transpose3d(x, up->weight, call)));
  EXPECT_EQ(values_of(F::conv_transpose1d(ones({1, 2}), ones({1, 1, 2}))), (Values{1, 2, 1}));
  EXPECT_EQ(values_of(F::conv_transpose2d(ones({1, 2, 1}), ones({1, 1, 2, 1}))), (Values{1, 2, 1}));
  EXPECT_THROW(nn::ConvTranspose2d(nn::ConvTranspose2dOptions(1, 1, 1).padding_mode(kReflect)),
               Error);
}

TEST(Vision, PadsInEveryMode) {
  const Tensor x = ramp({1, 3}) + 1;
  const nn::PadOptions<1> amounts({2, 1});
  EXPECT_EQ(values_of(nn::ZeroPad1d(amounts)(x)), (Values{0, 0, 1, 2, 3, 0}));
  EXPECT_EQ(values_of(nn::ReflectionPad1d(amounts)(x)), (Values{3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(values_of(nn::ReplicationPad1d(amounts)(x)), (Values{1, 1, 1, 2, 3, 3}));
  EXPECT_EQ(values_of(nn::CircularPad1d(amounts)(x)), (Values{2, 3, 1, 2, 3, 1}));
  EXPECT_EQ(values_of(nn::ConstantPad1d(1, 7.0)(x)), (Values{7, 1, 2, 3, 7}));
  const Tensor image = ramp({1, 2, 2, 2});
  EXPECT_TRUE(equal(nn::ReflectionPad2d(1)(image), reflection_pad2d(image, {1})));
  EXPECT_TRUE(equal(nn::ReplicationPad3d(1)(image), replication_pad3d(image, {1})));
}

TEST(Vision, Resizes) {
  const Tensor x = ramp({1, 1, 1, 2}) * 3;
  const auto to_four = nn::UpsamplingNearest2dOptions().size(Sizes{1, 4});
  EXPECT_EQ(values_of(nn::UpsamplingNearest2d(to_four)(x)), (Values{0, 0, 3, 3}));
  EXPECT_TRUE(allclose(nn::UpsamplingBilinear2d(to_four)(x), ramp({1, 1, 1, 4})));
  const nn::Upsample twice(
      nn::UpsampleOptions().scale_factor(std::vector<double>{1, 2}).mode(kBilinear));
  EXPECT_EQ(values_of(twice(x)), (Values{0, 0.75, 2.25, 3}));
  EXPECT_THROW(F::interpolate(x, F::InterpolateFuncOptions().size(Sizes{1, 1}).mode(kLinear)),
               Error);
}

TEST(Vision, RearrangementsUndoEachOther) {
  const Tensor x = ramp({2, 8, 2, 4});
  EXPECT_TRUE(equal(nn::Sequential(nn::PixelShuffle(2), nn::PixelUnshuffle(2))(x), x));
  EXPECT_EQ(values_of(nn::ChannelShuffle(2)(ramp({1, 4, 1}))), (Values{0, 2, 1, 3}));
  const Tensor patches = nn::Unfold(nn::UnfoldOptions(2).stride(2))(x);
  EXPECT_EQ(patches.sizes().vec(), (Sizes{2, 32, 2}));
  EXPECT_TRUE(equal(nn::Fold(nn::FoldOptions({2, 4}, 2).stride(2))(patches), x));
}

TEST(Vision, PoolsVolumes) {
  const Tensor x = ramp({1, 2, 2, 2});
  const auto [values, indices] = nn::MaxPool3d(2)->forward_with_indices(x);
  EXPECT_EQ(values_of(nn::MaxUnpool3d(2)(values, indices)), (Values{0, 0, 0, 0, 0, 0, 0, 7}));
  EXPECT_EQ(nn::MaxUnpool3d(2)(values, indices, Sizes{3, 2, 2}).size(1), 3);
  EXPECT_EQ(nn::AdaptiveMaxPool3d(1)(x).item<float>(), 7);
  EXPECT_EQ(nn::AvgPool3d(2)(x).item<float>(), 3.5);
  EXPECT_EQ(nn::AdaptiveAvgPool3d(1)(x).item<float>(), 3.5);
  EXPECT_EQ(nn::LPPool3d(1.0, 2)(x).item<float>(), 28);
  EXPECT_EQ(nn::LPPool1d(2.0, 2)(ramp({1, 2}) + 3).item<float>(), 5);
}

TEST(Vision, SamplesAlongAnAffineGrid) {
  const Tensor x = ramp({1, 1, 1, 2}) + 1;
  const Tensor shift = eye(2, 3).unsqueeze(0);
  shift[0][0][2] = 1;
  const Tensor grid = F::affine_grid(shift, x.sizes());
  EXPECT_EQ(values_of(F::grid_sample(x, grid)), (Values{2, 0}));
  const auto clamped = F::GridSampleFuncOptions().mode(kNearest).padding_mode(kBorder);
  EXPECT_EQ(values_of(F::grid_sample(x, grid, clamped)), (Values{2, 2}));
}

}  // namespace
}  // namespace andon
