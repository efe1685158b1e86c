// What every options class is made of.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "andon/core/error.h"

/// A field with a getter and a chaining setter. A default may follow: `ANDON_ARG(int, n) = 1;`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ANDON_ARG(Type, name)                           \
 public:                                                \
  auto name(Type new_##name)->decltype(*this) {         \
    name##_ = std::move(new_##name);                    \
    return *this;                                       \
  }                                                     \
  const Type& name() const noexcept { return name##_; } \
  Type& name() noexcept { return name##_; }             \
                                                        \
 private:                                               \
  Type name##_
// NOLINTEND(bugprone-macro-parentheses)

namespace andon {

/// One size for each of `D` dims. A single number stands for all of them.
template <size_t D>
class ExpandingArray {
 public:
  ExpandingArray(int64_t all) { values_.fill(all); }
  ExpandingArray(std::initializer_list<int64_t> values) : ExpandingArray(IntArrayRef(values)) {}
  ExpandingArray(const std::vector<int64_t>& values) : ExpandingArray(IntArrayRef(values)) {}
  ExpandingArray(IntArrayRef values) {
    ANDON_CHECK(values.size() == D, "expected {} sizes, got {}", D, values);
    for (size_t i = 0; i < D; ++i) values_[i] = values[i];
  }

  operator IntArrayRef() const { return values_; }
  const std::array<int64_t, D>& operator*() const { return values_; }
  const std::array<int64_t, D>* operator->() const { return &values_; }
  size_t size() const { return D; }

 private:
  std::array<int64_t, D> values_{};
};

/// The first three numbers are those that the loss ops take. `BatchMean` is for `kl_div`, and `Max`
/// for `embedding_bag`.
enum class ReductionMode : uint8_t { None, Mean, Sum, BatchMean, Max };
constexpr auto kNone = ReductionMode::None, kMean = ReductionMode::Mean, kSum = ReductionMode::Sum,
               kBatchMean = ReductionMode::BatchMean, kMax = ReductionMode::Max;

/// The same, as the integers of the ops' signatures.
namespace loss_reduction_codes {
constexpr int64_t None = 0, Mean = 1, Sum = 2;
}

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };
constexpr auto kConstant = PadMode::Constant, kZeros = PadMode::Constant,
               kReflect = PadMode::Reflect, kReplicate = PadMode::Replicate,
               kCircular = PadMode::Circular;

/// Padding that a convolution works out for itself: none, or enough to keep the size.
enum class AutoPadding : uint8_t { Valid, Same };
constexpr auto kValid = AutoPadding::Valid, kSame = AutoPadding::Same;

/// The initialisers take these by the names that Python uses.
constexpr std::string_view kFanIn = "fan_in", kFanOut = "fan_out";
constexpr std::string_view kLinear = "linear", kConv1D = "conv1d", kConv2D = "conv2d",
                           kConv3D = "conv3d", kConvTranspose1D = "conv_transpose1d",
                           kConvTranspose2D = "conv_transpose2d",
                           kConvTranspose3D = "conv_transpose3d", kSigmoid = "sigmoid",
                           kTanh = "tanh", kReLU = "relu", kLeakyReLU = "leaky_relu";

}  // namespace andon
