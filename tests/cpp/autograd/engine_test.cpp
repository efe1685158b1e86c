#include "andon/autograd/engine.h"

#include <gtest/gtest.h>

#include <thread>

#include "andon/autograd/function.h"
#include "andon/generated/creation.h"
#include "andon/ops/operators.h"
#include "andon/ops/tensor_from.h"

namespace andon::autograd {
namespace {

struct ScaledCube : Function<ScaledCube> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x, double scale) {
    ctx->save_for_backward({x});
    ctx->saved_data["scale"] = scale;
    return x * x * x * scale;
  }
  static tensor_list backward(AutogradContext* ctx, const tensor_list& grads) {
    const Tensor x = ctx->get_saved_variables()[0];
    return {grads[0] * 3 * x * x * ctx->saved_data["scale"].toDouble(), Tensor()};
  }
};

TEST(Engine, DifferentiatesACustomFunctionTwice) {
  const Tensor x = tensor(2.0, requires_grad());
  const Tensor y = ScaledCube::apply(x, 0.5);
  EXPECT_EQ(y.grad_fn()->name(), "ScaledCubeBackward");
  const Tensor first = grad({y}, {x}, {}, std::nullopt, true)[0];
  first.backward();
  EXPECT_EQ(first.item<float>(), 6);
  EXPECT_EQ(x.grad().item<float>(), 6);
}

TEST(Engine, RunsHooksUntilTheyAreRemoved) {
  const Tensor x = tensor(1.0, requires_grad());
  int calls = 0;
  x.register_hook([&](const Tensor& /*grad*/) { ++calls; });
  const unsigned tenfold = x.register_hook([](const Tensor& grad) { return grad * 10; });
  (x * 2).backward();
  x.remove_hook(tenfold);
  (x * 2).backward();
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(x.grad().item<float>(), 22);
}

TEST(Engine, SendsGradientsToASink) {
  const Tensor x = tensor(3.0, requires_grad());
  Tensor received;
  backward_into(
      [&](const Tensor& leaf, const Tensor& grad) { received = leaf.is_same(x) ? grad : Tensor(); },
      {x * x});
  EXPECT_EQ(received.item<float>(), 6);
  EXPECT_FALSE(x.grad().defined());
}

TEST(Engine, GuardsRestoreTheMode) {
  const Tensor x = tensor(3.0, requires_grad());
  {
    const InferenceMode inference;
    EXPECT_TRUE((x * 2).is_inference());
  }
  {
    const NoGradGuard no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
  }
  EXPECT_TRUE((x * 2).requires_grad());
}

TEST(Engine, FreesAMillionNodes) {
  const Tensor x = ones({1}, requires_grad());
  Tensor y = x;
  for (int i = 0; i < 1'000'000; ++i) y = y.neg();
  y.backward();
  EXPECT_EQ(x.grad().item<float>(), 1);
  y.reset();
  EXPECT_EQ(x.use_count(), 1);
}

TEST(Engine, ThreadsShareALeafAndARetainedGraph) {
  const Tensor x = ones({70'000}, requires_grad());
  const Tensor shared = (x * x).view({2, -1});
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 20; ++i) (shared.sum() + x.sum()).backward({}, true);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(x.grad().eq(4 * 20 * 3).all().item<bool>());
}

}  // namespace
}  // namespace andon::autograd
