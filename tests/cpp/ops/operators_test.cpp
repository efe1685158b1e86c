#include "andon/ops/operators.h"

#include <gtest/gtest.h>

#include "andon/generated/creation.h"

namespace andon {
namespace {

using Values = std::vector<double>;

Values values(const Tensor& tensor) {
  const Tensor wide = tensor.to(kFloat64).contiguous();
  return {wide.data_ptr<double>(), wide.data_ptr<double>() + wide.numel()};
}

TEST(Operators, KeepTheOrderOfANumberOnTheLeft) {
  const Tensor x = arange(1, 4);
  EXPECT_EQ(values(1 - x), (Values{0, -1, -2}));
  EXPECT_EQ(values(3 / x), (Values{3, 1.5, 1}));
  EXPECT_EQ(values(-5 % x), (Values{0, 1, 1}));
  EXPECT_EQ(values(2 < x), (Values{0, 0, 1}));
  EXPECT_EQ(values(2 <= x), (Values{0, 1, 1}));
  EXPECT_EQ(values(2 > x), (Values{1, 0, 0}));
  EXPECT_EQ(values(2 >= x), (Values{1, 1, 0}));
}

TEST(Operators, WorkOnBitsAndMasks) {
  const Tensor x = arange(1, 4);
  EXPECT_EQ(values((x & 2) | (x ^ 1)), (Values{0, 3, 2}));
  EXPECT_EQ(values(~x), values(-x - 1));
  EXPECT_EQ(values(~(x == 2)), values(x != 2));
}

TEST(Operators, AssignInPlace) {
  const Tensor x = arange(1.0, 4.0);
  const Tensor tail = x.narrow(0, 1, 2);
  tail *= tail;
  x -= 1;
  x /= 2;
  EXPECT_EQ(values(x), (Values{0, 1.5, 4}));
  EXPECT_THROW(arange(3) += 0.5, Error);
}

}  // namespace
}  // namespace andon
