#include "andon/autograd/checkpoint.h"

#include <gtest/gtest.h>

#include <thread>

#include "andon/autograd/engine.h"
#include "andon/autograd/saved_tensor_hooks.h"
#include "andon/core/allocator.h"
#include "andon/generated/creation.h"
#include "andon/generated/dropout.h"
#include "andon/ops/operators.h"

namespace andon::autograd {
namespace {

Tensor sines(const Tensor& x) { return x.sin().sin().sin().sin(); }

TEST(Checkpoint, GivesTheSameGradientsWithDropout) {
  const Tensor weight = full({64}, 0.7, requires_grad());
  const auto block = [&](const Tensor& x) { return dropout(x * weight, 0.5, true).tanh(); };
  const auto gradients = [&](const std::function<Tensor(const Tensor&)>& forward) {
    manual_seed(0);
    weight.mutable_grad().reset();
    const Tensor x = arange(64.0, requires_grad());
    forward(x / 64).sum().backward();
    return std::pair(x.grad(), weight.grad());
  };
  const auto expected = gradients(block);
  for (const bool reentrant : {false, true}) {
    const auto got = gradients(
        [&](const Tensor& x) { return checkpoint(block, x, {.use_reentrant = reentrant}); });
    EXPECT_TRUE(got.first.equal(expected.first));
    EXPECT_TRUE(got.second.equal(expected.second));
  }
}

TEST(Checkpoint, KeepsNoActivations) {
  const Tensor x = ones({1 << 18}, requires_grad());
  const auto before = cpu_memory_stats().live_bytes;
  const Tensor loss = checkpoint(sines, x).sum();
  EXPECT_LT(cpu_memory_stats().live_bytes - before, 1 << 16);
  EXPECT_TRUE(grad(loss, x)[0].equal(grad(sines(x).sum(), x)[0]));
}

TEST(Checkpoint, TakesAndGivesSeveralTensors) {
  const Tensor a = full({}, 2.0, requires_grad());
  const Tensor b = full({}, 3.0, requires_grad());
  const variable_list results = checkpoint(
      [](const variable_list& in) {
        return variable_list{in[0] * in[1], in[1] * in[1]};
      },
      variable_list{a, b, Tensor()});
  (results[0] + results[1]).backward();
  EXPECT_EQ(a.grad().item<double>(), 3);
  EXPECT_EQ(b.grad().item<double>(), 8);
}

TEST(Checkpoint, ServesPassesOnSeveralThreads) {
  const Tensor x = arange(8.0, requires_grad());
  const Tensor expected = grad(sines(x).sum(), x)[0];
  const Tensor loss = checkpoint(sines, x, {.preserve_rng_state = false}).sum();
  const auto passes = [&] {
    for (int i = 0; i < 100; ++i) EXPECT_TRUE(grad(loss, x, {}, true)[0].equal(expected));
  };
  std::thread other(passes);
  passes();
  other.join();
}

TEST(Checkpoint, ReportsAFunctionThatChanges) {
  int runs = 0;
  const Tensor y = checkpoint([&](const Tensor& x) { return ++runs == 1 ? sines(x) : x.sin(); },
                              ones({1}, requires_grad()));
  EXPECT_THROW(y.backward(), CheckpointError);
}

TEST(SavedTensorHooks, DecideHowTensorsAreKept) {
  struct Halved final : PackedTensor {
    Tensor unpack(const Node& /*owner*/) override { return values.to(kFloat32); }
    Tensor values;
  };
  struct Halving final : SavedTensorHooks {
    std::shared_ptr<PackedTensor> pack(const Tensor& tensor, const Node& /*owner*/) override {
      auto packed = std::make_shared<Halved>();
      packed->values = tensor.to(kBFloat16);
      return packed;
    }
  } hooks;
  const Tensor x = full({}, 1.001, requires_grad());
  const Tensor y = [&] {
    const SavedTensorHooksGuard guard(&hooks);
    return x * x;
  }();
  y.backward();
  EXPECT_EQ(x.grad().item<double>(), 2);
}

}  // namespace
}  // namespace andon::autograd
