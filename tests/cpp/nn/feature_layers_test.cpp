// Norms, bags, the less common losses, and weight and spectral norm.
#include <gtest/gtest.h>

#include <cmath>
#include <sstream>

#include "andon/andon.h"

namespace andon {
namespace {

namespace F = nn::functional;
using Names = std::vector<std::string>;

Names parameter_names(const nn::Module& module) { return module.named_parameters().keys(); }

void expect_values(const Tensor& actual, const std::vector<double>& expected) {
  ASSERT_EQ(actual.numel(), static_cast<int64_t>(expected.size()));
  for (int64_t i = 0; i < actual.numel(); ++i)
    EXPECT_NEAR(actual.flatten()[i].item<double>(), expected[i], 1e-4) << "at " << i;
}

TEST(Norms, StandardiseTheirOwnParts) {
  const Tensor x = tensor({1.0, 3.0, 10.0, 30.0}).view({1, 2, 2});
  expect_values(nn::GroupNorm(2, 2)(x), {-1, 1, -1, 1});
  expect_values(F::group_norm(x, F::GroupNormFuncOptions(2).bias(ones({2}))), {0, 2, 0, 2});
  const double low = 1 / std::sqrt(5.0);
  expect_values(nn::RMSNorm(nn::RMSNormOptions({2}))(x), {low, 3 * low, low, 3 * low});
  expect_values(F::rms_norm(x[0][0], F::RMSNormFuncOptions({2}).eps(11)), {0.25, 0.75});
  expect_values(nn::LocalResponseNorm(nn::LocalResponseNormOptions(2).alpha(2).beta(1).k(0))(x),
                {1, 1.0 / 3, 10.0 / 101, 30.0 / 909});
  EXPECT_EQ(parameter_names(*nn::GroupNorm(nn::GroupNormOptions(1, 2).bias(false))),
            Names{"weight"});
  EXPECT_THROW(nn::GroupNorm(3, 4), Error);
}

TEST(Norms, InstanceNormTracksStatisticsForEvalMode) {
  nn::InstanceNorm1d norm(nn::InstanceNorm1dOptions(1).track_running_stats(true).momentum(1));
  expect_values(norm(tensor({1.0, 3.0, 5.0, 7.0}).view({2, 1, 2})), {-1, 1, -1, 1});
  expect_values(cat({norm->running_mean, norm->running_var}), {4, 2});
  norm->eval();
  expect_values(norm(tensor({4.0, 6.0}).view({1, 2})), {0, std::sqrt(2.0)});
  EXPECT_THROW(nn::InstanceNorm2d(1)(ones({1, 2})), Error);
  EXPECT_THROW(nn::InstanceNorm3d(1)(ones({2, 1, 1, 1, 1})), Error);
}

TEST(EmbeddingBag, PoolsRowsAndRaggedBags) {
  const Tensor table = tensor({1.0, 2.0, 4.0}).view({3, 1});
  const Tensor indices = tensor({0, 2, 1, 1});
  const auto bag = [&](nn::EmbeddingBagMode mode) {
    return nn::EmbeddingBag::from_pretrained(table,
                                             nn::EmbeddingBagFromPretrainedOptions().mode(mode));
  };
  expect_values(bag(kMean)(indices.view({2, 2})), {2.5, 2});
  expect_values(bag(kMax)(indices, tensor({0, 0, 3})), {0, 4, 2});
  expect_values(bag(kSum)(indices, tensor({0, 1}), tensor({1.0, 2.0, 3.0, 4.0})), {1, 22});
  EXPECT_FALSE(bag(kSum)->weight.requires_grad());
  EXPECT_THROW(bag(kNone)(indices.view({2, 2})), Error);
  EXPECT_THROW(bag(kSum)(indices), Error);

  nn::EmbeddingBag padded(nn::EmbeddingBagOptions(3, 1).padding_idx(-1));
  padded(indices.view({1, 4})).sum().backward();
  expect_values(padded->weight.grad(), {1.0 / 3, 2.0 / 3, 0});
  EXPECT_THROW(nn::EmbeddingBag(nn::EmbeddingBagOptions(3, 1).sparse(true)), Error);
}

TEST(Similarity, OfTwoVectors) {
  const Tensor a = tensor({3.0, 4.0}).view({1, 2});
  const Tensor b = tensor({3.0, 0.0}).view({1, 2});
  expect_values(nn::CosineSimilarity()(a, b), {0.6});
  expect_values(nn::PairwiseDistance(nn::PairwiseDistanceOptions().p(1).eps(1))(a, b), {6});
  nn::Bilinear layer(nn::BilinearOptions(2, 2, 1).bias(false));
  nn::init::ones_(layer->weight);
  expect_values(layer(a, b), {21});
}

TEST(Activations, FollowTheMode) {
  manual_seed(0);
  const Tensor x = -ones({40, 2, 1, 1});
  nn::Sequential random{nn::RReLU(nn::RReLUOptions().lower(0.2).upper(0.6)), nn::Dropout3d(),
                        nn::AlphaDropout(), nn::FeatureAlphaDropout()};
  EXPECT_GT(random(x).std().item<double>(), 0.1);
  random->eval();
  expect_values(random(x)[7], {-0.4, -0.4});
  const Tensor channels = nn::Dropout1d()(ones({50, 3}));
  EXPECT_TRUE(channels.amax(1).equal(channels.amin(1)) && channels.min().item<double>() == 0);
  expect_values(nn::Softsign()(x[0]), {-0.5, -0.5});
  expect_values(nn::Softmax2d()(x[0]), {0.5, 0.5});
  expect_values(F::gumbel_softmax(tensor({0.0, 90.0}), F::GumbelSoftmaxFuncOptions().hard(true)),
                {0, 1});
}

TEST(Losses, PassOnTheirOptions) {
  const Tensor x = tensor({1.0, 3.0});
  const Tensor signs = tensor({1.0, -1.0});
  const Tensor none = zeros({2});
  const double log2 = std::log(2.0);
  expect_values(nn::HuberLoss(nn::HuberLossOptions(kNone).delta(2))(x, none), {0.5, 4});
  expect_values(
      nn::KLDivLoss(nn::KLDivLossOptions(kBatchMean).log_target(true))(x.view({1, 2}), none), {-4});
  expect_values(nn::PoissonNLLLoss(nn::PoissonNLLLossOptions().log_input(false))(x, none), {2});
  expect_values(nn::GaussianNLLLoss(nn::GaussianNLLLossOptions().eps(1))(x, none, none), {2.5});
  expect_values(nn::SoftMarginLoss(kSum)(none, signs), {2 * log2});
  expect_values(
      nn::MultiLabelSoftMarginLoss(nn::MultiLabelSoftMarginLossOptions().weight(x))(none, none),
      {2 * log2});
  expect_values(nn::MarginRankingLoss(nn::MarginRankingLossOptions().margin(2))(x, none, signs),
                {3});
  expect_values(nn::HingeEmbeddingLoss(nn::HingeEmbeddingLossOptions().margin(5))(x, signs), {1.5});
  expect_values(
      nn::CosineEmbeddingLoss(nn::CosineEmbeddingLossOptions().margin(0.25))(x, x, signs[1]),
      {0.75});
  expect_values(nn::MultiMarginLoss(nn::MultiMarginLossOptions().p(2).margin(2))(x, tensor({0})),
                {8});
  expect_values(nn::MultiLabelMarginLoss()(x, tensor({0, -1})), {1.5});
  expect_values(nn::TripletMarginLoss(nn::TripletMarginLossOptions().p(1).swap(true))(none, x, x),
                {5});
  const auto gap = [](const Tensor& a, const Tensor& b) { return (a - b).abs().max(); };
  expect_values(
      nn::TripletMarginWithDistanceLoss(
          nn::TripletMarginWithDistanceLossOptions().distance_function(gap))(none, x, signs),
      {3});
  // Three of the four paths over two frames spell the one label.
  expect_values(nn::CTCLoss(nn::CTCLossOptions().blank(1))(full({2, 1, 2}, -log2), tensor({0}),
                                                           tensor({2}), tensor({1})),
                {-std::log(0.75)});
  EXPECT_THROW(nn::HuberLoss(nn::HuberLossOptions(kBatchMean))(x, x), Error);
}

TEST(AdaptiveSoftmax, GivesOneDistributionInThreeWays) {
  manual_seed(0);
  nn::AdaptiveLogSoftmaxWithLoss layer(
      nn::AdaptiveLogSoftmaxWithLossOptions(8, 6, {2, 4}).div_value(2));
  EXPECT_EQ(parameter_names(*layer), (Names{"head.weight", "tail.0.0.weight", "tail.0.1.weight",
                                            "tail.1.0.weight", "tail.1.1.weight"}));
  const Tensor x = randn({6, 8}) * 5;
  const Tensor log_probs = layer->log_prob(x);
  EXPECT_TRUE(allclose(log_probs.exp().sum(1), ones({6})));
  const nn::ASMoutput result = layer(x, arange(6));
  EXPECT_TRUE(allclose(result.output, log_probs.diagonal(), 1e-5, 1e-5));
  EXPECT_NEAR(result.loss, -result.output.mean().item<double>(), 1e-5);
  EXPECT_TRUE(layer->predict(x).equal(log_probs.argmax(1)));
  EXPECT_TRUE(layer->clone()->as<nn::AdaptiveLogSoftmaxWithLoss>()->log_prob(x).equal(log_probs));
}

TEST(WeightNorm, TrainsLengthsAndDirectionsApart) {
  manual_seed(0);
  nn::Linear layer(3, 2);
  const Tensor x = randn({4, 3});
  const Tensor plain = layer(x);
  nn::WeightNorm normed(layer);
  EXPECT_EQ(parameter_names(*normed), (Names{"bias", "weight_g", "weight_v"}));
  EXPECT_TRUE(allclose(normed(x), plain, 1e-5, 1e-6));

  const auto twin = std::dynamic_pointer_cast<nn::WeightNormImpl>(normed->clone());
  optim::SGD optimizer(normed->parameters(), optim::SGDOptions(0.5));
  normed(x).square().sum().backward();
  EXPECT_NEAR((normed->weight_v * normed->weight_v.grad()).sum().item<double>(), 0, 1e-4);
  optimizer.step();
  EXPECT_TRUE(allclose(twin->forward(x), plain, 1e-5, 1e-6));
  twin->load_state_dict(normed->state_dict());
  EXPECT_TRUE(twin->forward(x).equal(normed(x)));

  EXPECT_THROW(normed(ones({5})), Error);
  EXPECT_TRUE(layer->weight.is_same(normed->weight_v));
  normed->fold();
  EXPECT_TRUE(layer(x).equal(twin->forward(x)));
}

TEST(SpectralNorm, ApproachesTheLargestSingularValue) {
  manual_seed(0);
  nn::Linear layer(nn::LinearOptions(2, 2).bias(false));
  layer->weight.detach().copy_(tensor({4.0, 0.0, 0.0, 1.0}).view({2, 2}));
  nn::Sequential net(nn::SpectralNorm(layer, nn::SpectralNormOptions().n_power_iterations(20)));
  expect_values(net(ones({2})), {1, 0.25});
  EXPECT_EQ(net->named_buffers().keys(), (Names{"0.weight_u", "0.weight_v"}));
  std::ostringstream text;
  text << *net[0];
  EXPECT_EQ(text.str(), "SpectralNorm(Linear(in_features=2, out_features=2, bias=" +
                            format("{}", false) + "))");
}

}  // namespace
}  // namespace andon
