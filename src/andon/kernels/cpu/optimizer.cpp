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

// The momentum of a dead unit decays into the subnormals and sticks there, since rounding undoes
// each decay. Every later step would then take the CPU's slow path.
template <class T>
HWY_INLINE Vec<T> flush_subnormal(Vec<T> x) {
  return select(abs(x) < std::numeric_limits<T>::min(), Vec<T>(0), x);
}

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
  /// Moves the running mean in `means` toward `value`.
  HWY_INLINE Vec<T> update_mean(void* means, double decay, Vec<T> value) const {
    const Vec<T> old = load(means);
    const Vec<T> mean = flush_subnormal(fma(Vec<T>(1 - decay), value - old, old));
    store(means, mean);
    return mean;
  }
  /// The next value of the running mean square in `squares`.
  HWY_INLINE Vec<T> mean_square(const void* squares, double decay, Vec<T> value) const {
    return fma(Vec<T>(1 - decay) * value, value, Vec<T>(decay) * load(squares));
  }
  /// Stores and returns the new parameter.
  HWY_INLINE Vec<T> descend(Vec<T> param, double step_size, Vec<T> direction) const {
    const Vec<T> moved = fma(Vec<T>(-step_size), direction, param);
    store(operands.param, moved);
    return moved;
  }
};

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
  slot.descend(param, rule.lr, direction);
}

// NaN if either is.
template <class T>
HWY_INLINE Vec<T> larger(Vec<T> a, Vec<T> b) {
  return select((a > b) | isnan(a), a, b);
}

// What the relatives of Adam step with, once the moments are updated.
template <class T>
struct Moments {
  Vec<T> param;
  Vec<T> grad;
  Vec<T> mean;
  Vec<T> square;

  HWY_INLINE Vec<T> scale(const AdamRule& rule) const {
    return fma(sqrt(square), Vec<T>(rule.root_scale), Vec<T>(rule.eps));
  }
};

template <class T, bool kWhole>
HWY_INLINE Moments<T> update_moments(Slot<T, kWhole> slot, const AdamRule& rule) {
  const Vec<T> param = slot.load(slot.operands.param) * Vec<T>(rule.shrink);
  const Vec<T> grad = slot.gradient(rule.gradient, param);
  const Vec<T> mean = slot.update_mean(slot.operands.state[0], rule.beta1, grad);
  const Vec<T> square = slot.mean_square(slot.operands.state[1], rule.beta2, grad);
  slot.store(slot.operands.state[1], square);
  return {param, grad, mean, square};
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const AdamRule& rule) {
  Moments<T> now = update_moments(slot, rule);
  if (void* peaks = slot.operands.state[2]) {
    now.square = larger(slot.load(peaks), now.square);
    slot.store(peaks, now.square);
  }
  slot.descend(now.param, rule.step_size, now.mean / now.scale(rule));
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const NadamRule& rule) {
  using V = Vec<T>;
  const Moments<T> now = update_moments(slot, rule.adam);
  const V blend = fma(V(rule.gradient_step_size), now.grad, V(rule.adam.step_size) * now.mean);
  slot.store(slot.operands.param, now.param - blend / now.scale(rule.adam));
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const UnscaledAdamRule& rule) {
  const Moments<T> now = update_moments(slot, rule.adam);
  slot.descend(now.param, rule.adam.step_size, now.mean);
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const AdamaxRule& rule) {
  using V = Vec<T>;
  const V param = slot.load(slot.operands.param);
  const V grad = slot.gradient(rule.gradient, param);
  const V mean = slot.update_mean(slot.operands.state[0], rule.beta1, grad);
  const V peak = larger(V(rule.beta2) * slot.load(slot.operands.state[1]), abs(grad) + V(rule.eps));
  slot.store(slot.operands.state[1], peak);
  slot.descend(param, rule.step_size, mean / peak);
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const RmspropRule& rule) {
  using V = Vec<T>;
  const auto& [squares, buffer, means] = slot.operands.state;
  const V param = slot.load(slot.operands.param);
  const V grad = slot.gradient(rule.gradient, param);
  V variance = slot.mean_square(squares, rule.alpha, grad);
  slot.store(squares, variance);
  if (means != nullptr) {
    const V mean = slot.update_mean(means, rule.alpha, grad);
    variance = fma(-mean, mean, variance);
    // Under a steady gradient, rounding takes the difference below zero.
    variance = select(variance < V(0), V(0), variance);
  }
  V direction = grad / (sqrt(variance) + V(rule.eps));
  if (buffer != nullptr) {
    direction = flush_subnormal(fma(V(rule.momentum), slot.load(buffer), direction));
    slot.store(buffer, direction);
  }
  slot.descend(param, rule.lr, direction);
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const AdadeltaRule& rule) {
  using V = Vec<T>;
  void* squares = slot.operands.state[0];
  void* deltas = slot.operands.state[1];
  const V param = slot.load(slot.operands.param);
  const V grad = slot.gradient(rule.gradient, param);
  const V square = flush_subnormal(slot.mean_square(squares, rule.rho, grad));
  const V delta = sqrt((slot.load(deltas) + V(rule.eps)) / (square + V(rule.eps))) * grad;
  slot.store(squares, square);
  slot.store(deltas, flush_subnormal(slot.mean_square(deltas, rule.rho, delta)));
  slot.descend(param, rule.lr, delta);
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const AsgdRule& rule) {
  using V = Vec<T>;
  void* averages = slot.operands.state[0];
  const V old = slot.load(slot.operands.param);
  const V param =
      slot.descend(old * V(rule.shrink), rule.step_size, slot.gradient(rule.gradient, old));
  const V average = slot.load(averages);
  slot.store(averages, rule.weight == 1 ? param : fma(V(rule.weight), param - average, average));
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const RpropRule& rule) {
  using V = Vec<T>;
  void* previous = slot.operands.state[0];
  void* sizes = slot.operands.state[1];
  const V param = slot.load(slot.operands.param);
  const V fresh = slot.gradient(rule.gradient, param);
  const V agreement = fresh * slot.load(previous);
  const V factor =
      select(agreement > V(0), V(rule.growth), select(agreement < V(0), V(rule.shrink), V(1)));
  const V size = lesser_of(V(rule.max_step_size),
                           greater_of(V(rule.min_step_size), slot.load(sizes) * factor));
  // An element that has overshot rests for one step.
  const V grad = select(agreement < V(0), V(0), fresh);
  slot.store(previous, grad);
  slot.store(sizes, size);
  slot.store(slot.operands.param,
             param - select(grad > V(0), size, select(grad < V(0), -size, V(0))));
}

template <class T, bool kWhole>
HWY_INLINE void update(Slot<T, kWhole> slot, const AdagradRule& rule) {
  using V = Vec<T>;
  const V param = slot.load(slot.operands.param);
  const V grad = slot.gradient(rule.gradient, param);
  const V sum = fma(grad, grad, slot.load(slot.operands.state[0]));
  slot.store(slot.operands.state[0], sum);
  slot.descend(param, rule.step_size, grad / (sqrt(sum) + V(rule.eps)));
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

constexpr OptimizerKernels kKernels = {update_all<SgdRule>,          update_all<AdamRule>,
                                       update_all<AdagradRule>,      update_all<NadamRule>,
                                       update_all<UnscaledAdamRule>, update_all<AdamaxRule>,
                                       update_all<RmspropRule>,      update_all<AdadeltaRule>,
                                       update_all<AsgdRule>,         update_all<RpropRule>};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const OptimizerKernels* optimizer_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
