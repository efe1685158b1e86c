// The values are checked from Python. These check that LibTorch's spellings pick the right
// overloads.
#include <gtest/gtest.h>

#include "andon/generated/functions.h"
#include "andon/ops/tensor_from.h"

namespace andon {
namespace {

TEST(EverydayOps, ContractAndDifferentiate) {
  const Tensor a = arange(6, kFloat32).view({2, 3}).requires_grad_();
  const Tensor product = einsum("ij,kj->ik", {a, a});
  EXPECT_TRUE(equal(product, a.mm(a.t())));
  EXPECT_TRUE(equal(product, tensordot(a, a, {1}, {1})));
  product.trace().backward();
  EXPECT_TRUE(equal(a.grad(), a.mul(2)));
}

TEST(EverydayOps, Rearrange) {
  const Tensor x = tensor({1, 2, 3});
  EXPECT_TRUE(equal(roll(x, 1), tensor({3, 1, 2})));
  EXPECT_TRUE(equal(x.roll({-1}, {0}), tensor({2, 3, 1})));
  EXPECT_TRUE(equal(x.repeat_interleave(2), tensor({1, 1, 2, 2, 3, 3})));
  EXPECT_TRUE(equal(repeat_interleave(x, tensor({2, 0, 1}), 0), tensor({1, 1, 3})));
  EXPECT_TRUE(equal(repeat_interleave(x), tensor({0, 1, 1, 2, 2, 2})));
  EXPECT_TRUE(equal(meshgrid({x, x}, "xy")[0][2], x));
  EXPECT_EQ(x.hsplit(3).size(), 3U);
  EXPECT_EQ(x.hsplit({1, 2}).size(), 3U);
}

TEST(EverydayOps, CountAndSearch) {
  const Tensor x = tensor({3, 1, 3, 0, 1, 3});
  const auto [values, inverse, counts] = _unique2(x, true, true, true);
  EXPECT_TRUE(equal(values.take(inverse), x));
  EXPECT_TRUE(equal(counts, x.bincount().take(values)));
  EXPECT_EQ(x.median().item<int64_t>(), 1);
  EXPECT_EQ(std::get<1>(x.median(0)).item<int64_t>(), 4);
  EXPECT_EQ(searchsorted(values, 2).item<int64_t>(), 2);
  EXPECT_TRUE(equal(zeros(2, kInt64).scatter_reduce(0, x.remainder(2), x, "amax"), tensor({0, 3})));
}

TEST(EverydayOps, TakeNormsByNumberOrByName) {
  const Tensor x = tensor({3.0, -4.0}).diag();
  EXPECT_FLOAT_EQ(linalg_norm(x).item<float>(), 5);
  EXPECT_FLOAT_EQ(linalg_norm(x, 2).item<float>(), 4);
  EXPECT_FLOAT_EQ(linalg_matrix_norm(x, "nuc").item<float>(), 7);
  EXPECT_FLOAT_EQ(cdist(x, x, 1)[0][1].item<float>(), 7);
}

}  // namespace
}  // namespace andon
