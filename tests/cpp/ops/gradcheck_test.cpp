#include "andon/ops/gradcheck.h"

#include <gtest/gtest.h>

#include "andon/generated/creation.h"
#include "andon/ops/operators.h"

namespace andon::autograd {
namespace {

using Tensors = std::vector<Tensor>;

Tensor leaf() { return linspace(0.3, 2, 6, kFloat64).view({2, 3}).t().detach().requires_grad_(); }

TEST(Gradcheck, AcceptsTrueDerivativesAndRestoresTheInputs) {
  const auto function = [](const Tensors& x) { return Tensors{x[0] * x[1].exp(), x[0] > 1}; };
  const Tensor a = leaf();
  EXPECT_TRUE(gradcheck(function, {a, leaf()}));
  EXPECT_TRUE(gradgradcheck(function, {a, leaf()}));
  EXPECT_TRUE(a.equal(leaf()));
}

TEST(Gradcheck, FindsAWrongFirstDerivative) {
  const auto function = [](const Tensors& x) { return x[0] * x[0].detach(); };
  EXPECT_THROW(gradcheck(function, {leaf()}), Error);
  EXPECT_FALSE(gradcheck(function, {leaf()}, {.raise_exception = false}));
}

TEST(Gradcheck, FindsAWrongSecondDerivative) {
  // The tangent of x² at the point itself: the right value and slope, without the curvature.
  const auto function = [](const Tensors& x) { return x[0].detach() * (2 * x[0] - x[0].detach()); };
  EXPECT_TRUE(gradcheck(function, {leaf()}));
  EXPECT_THROW(gradgradcheck(function, {leaf()}), Error);
}

TEST(Gradcheck, RefusesUnsuitableInputs) {
  const auto function = [](const Tensors& x) { return x[0] * 2; };
  EXPECT_THROW(gradcheck(function, {leaf().detach()}), Error);
  EXPECT_THROW(gradcheck(function, {ones({2}).requires_grad_()}), Error);
}

}  // namespace
}  // namespace andon::autograd
