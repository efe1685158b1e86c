#include "andon/kernels/optimizer.h"

#include <algorithm>
#include <limits>

#include "andon/core/parallel.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/optimizer.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

// One vector's worth of every operand.
template <class T, bool kWhole>
struct Slot {
  const UpdateOperands& operands;
  int64_t offset;
  int64_t count;

  HWY_INLINE Vec<T> load(const void* array) const {
    const T* source = static_cast<const T*>(array) + offset;
    return kWhole ? Vec<T>::load(source) : Vec<T>::load(source, count);
  }
  HWY_INLINE void store(void* array, Vec<T> value) const {
    T* target = static_cast<T*>(array) + offset;
    kWhole ? value.store(target) : value.store(target, count);
  }
  HWY_INLINE Vec<T> gradient(const GradientTerms& terms, Vec<T> param) const {
    const Vec<T> grad = terms.negate ? -load(operands.grad) : load(operands.grad);
    return terms.weight_decay == 0 ? grad : fma(Vec<T>(terms.weight_decay), param, grad);
  }
};

// The momentum of a dead unit decays into the subnormals and sticks there, since rounding undoes
// each decay. Every later step would then take the CPU's slow path.
template <class T>
HWY_INLINE Vec<T> flush_subnormal(Vec<T> x) {
  return select(abs(x) < std::numeric_limits<T>::min(), Vec<T>(0), x);
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const SgdRule& rule) {
  using V = Vec<T>;
  const V param = slot.load(slot.operands.param);
  V direction = slot.gradient(rule.gradient, param);
  if (void* buffer = slot.operands.state[0]) {
    V velocity = direction;
    if (!rule.is_first_step) {
      const V kept = V(rule.momentum) * slot.load(buffer);
      velocity = flush_subnormal(fma(V(1 - rule.dampening), direction, kept));
    }
    slot.store(buffer, velocity);
    direction = rule.nesterov ? fma(V(rule.momentum), velocity, direction) : velocity;
  }
  slot.store(slot.operands.param, fma(V(-rule.lr), direction, param));
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const AdamRule& rule) {
  using V = Vec<T>;
  const auto& [means, squares, peaks] = slot.operands.state;
  const V param = slot.load(slot.operands.param) * V(rule.shrink);
  const V grad = slot.gradient(rule.gradient, param);
  const V old_mean = slot.load(means);
  const V mean = flush_subnormal(fma(V(1 - rule.beta1), grad - old_mean, old_mean));
  V square = fma(V(1 - rule.beta2) * grad, grad, V(rule.beta2) * slot.load(squares));
  slot.store(means, mean);
  slot.store(squares, square);
  if (peaks != nullptr) {
    const V peak = slot.load(peaks);
    square = select((peak > square) | isnan(peak), peak, square);
    slot.store(peaks, square);
  }
  const V scale = fma(sqrt(square), V(rule.root_scale), V(rule.eps));
  slot.store(slot.operands.param, fma(V(-rule.step_size), mean / scale, param));
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const AdagradRule& rule) {
  using V = Vec<T>;
  const V param = slot.load(slot.operands.param);
  const V grad = slot.gradient(rule.gradient, param);
  const V sum = fma(grad, grad, slot.load(slot.operands.state[0]));
  slot.store(slot.operands.state[0], sum);
  slot.store(slot.operands.param, fma(V(-rule.step_size), grad / (sqrt(sum) + V(rule.eps)), param));
}

// Takes copies, which no store can alias, so that the coefficients stay in registers.
template <class T, class Rule>
HWY_NOINLINE void update_range(const UpdateOperands operands, const Rule rule, int64_t first,
                               int64_t last) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  int64_t i = first;
  for (; i + kLanes <= last; i += kLanes) update(Slot<T, true>{operands, i, kLanes}, rule);
  if (i < last) update(Slot<T, false>{operands, i, last - i}, rule);
}

template <class Rule>
void update_all(const UpdateOperands& operands, const Rule& rule) {
  // Threads meet at the edge of a cache line, not inside one.
  constexpr int64_t kBlock = 16;
  const int64_t blocks = (operands.count + kBlock - 1) / kBlock;
  const auto range = operands.dtype == kFloat32 ? update_range<float, Rule>  //
                                                : update_range<double, Rule>;
  parallel_for(0, blocks, grain_for(4 * kBlock), [&](int64_t first, int64_t last) {
    range(operands, rule, first * kBlock, std::min(last * kBlock, operands.count));
  });
}

constexpr OptimizerKernels kKernels = {update_all<SgdRule>, update_all<AdamRule>,
                                       update_all<AdagradRule>};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const OptimizerKernels* optimizer_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
