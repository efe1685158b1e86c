#include "andon/kernels/softmax.h"

#include <algorithm>
#include <limits>

#include "andon/core/dispatch.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/fold-inl.h"
#include "andon/kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

// The cost of an element of softmax, in additions.
constexpr int64_t kCost = 8;

// May lose a NaN, which then comes back through the sum.
struct Larger {
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();
  template <class T>
  HWY_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const {
    return greater_of(a, b);
  }
};

// Each step on a short row waits for the one before. Taking a group of rows through the steps
// together gives the processor something else to do meanwhile.
constexpr int64_t kGroup = 8;

template <class T>
struct Exponentials {
  Vec<T> shift;
  Vec<T> total;
};

/// Writes `exp(x - shift)`, where `shift` is the line's maximum, and sums that. For `count` lines,
/// which are consecutive rows if there are several.
template <class T, class Line>
HWY_INLINE void exponentiate(Line line, int64_t count, Exponentials<T>* sums, T* out, const T* x) {
  for (int64_t i = 0; i < count; ++i)
    sums[i].shift = line.template fold<Larger>(Elements<T>{x + i * line.length});
  for (int64_t i = 0; i < count; ++i) {
    line.each([shift = sums[i].shift, from = x + i * line.length, to = out + i * line.length](
                  auto at) HWY_ATTR { at.store(to, exp(at.load(from) - shift)); });
  }
  for (int64_t i = 0; i < count; ++i) sums[i].total = line.fold(Elements<T>{out + i * line.length});
}

/// Calls `body(line, start, count)` with groups of `count` rows, or with each `Strip` of columns.
template <class T, class Body>
void for_each_line(const Lines& lines, int64_t group, const Body& body) {
  if (lines.inner == 1) {
    return for_each_item(pieces(lines.outer, group), kCost * group * lines.length,
                         [&](int64_t i) HWY_ATTR {
                           body(Row<T>{lines.length}, i * group * lines.length,
                                std::min(group, lines.outer - i * group));
                         });
  }
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const int64_t strips = pieces(lines.inner, kLanes);
  for_each_item(lines.outer * strips, kCost * lines.length * kLanes, [&](int64_t task) HWY_ATTR {
    const int64_t column = task % strips * kLanes;
    body(Strip<T>{lines.length, lines.inner, std::min(kLanes, lines.inner - column)},
         task / strips * lines.length * lines.inner + column, 1);
  });
}

void forward(const Lines& lines, bool logarithm, void* out, const void* input) {
  const int64_t group = std::clamp<int64_t>(1024 / lines.length, 1, kGroup);
  dispatch_float("softmax", lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    for_each_line<T>(lines, group, [=](auto line, int64_t start, int64_t count) HWY_ATTR {
      const T* x = static_cast<const T*>(input) + start;
      T* y = static_cast<T*>(out) + start;
      Exponentials<T> sums[kGroup];
      exponentiate(line, count, sums, y, x);
      for (int64_t i = 0; i < count; ++i)
        sums[i].total = logarithm ? log(sums[i].total) : T{1} / sums[i].total;
      for (int64_t i = 0; i < count; ++i, x += line.length, y += line.length) {
        line.each([=, shift = sums[i].shift, total = sums[i].total](auto at) HWY_ATTR {
          at.store(y, logarithm ? at.load(x) - shift - total : at.load(y) * total);
        });
      }
    });
  });
}

void backward(const Lines& lines, bool logarithm, void* out, const void* grad, const void* result) {
  dispatch_float("softmax", lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    for_each_line<T>(lines, 1, [=](auto line, int64_t start, int64_t /*count*/) HWY_ATTR {
      const T* dy = static_cast<const T*>(grad) + start;
      const T* y = static_cast<const T*>(result) + start;
      T* dx = static_cast<T*>(out) + start;
      if (logarithm) {
        const Vec<T> total = line.fold(Elements<T>{dy});
        line.each([=](auto at) HWY_ATTR { at.store(dx, at.load(dy) - exp(at.load(y)) * total); });
      } else {
        const Vec<T> dot = line.fold([=](auto at) HWY_ATTR { return at.load(dy) * at.load(y); });
        line.each([=](auto at) HWY_ATTR { at.store(dx, at.load(y) * (at.load(dy) - dot)); });
      }
    });
  });
}

/// A sample's loss is `-sum(mass * log_probability)`, where class `c` has the mass
/// `weight[c] * (smoothing / classes + (1 - smoothing) * (c == target))`.
template <class T>
class ClassLossRows {
 public:
  explicit ClassLossRows(const ClassLoss& loss)
      : loss_(loss),
        row_{loss.rows.length},
        weight_(static_cast<const T*>(loss.weight)),
        on_target_(static_cast<T>(1 - loss.smoothing)),
        on_all_(static_cast<T>(loss.smoothing /
                               static_cast<double>(std::max<int64_t>(1, row_.length)))) {
    double total = 0;
    for (int64_t i = 0; i < loss.rows.outer; ++i) {
      const int64_t target = loss.targets[i];
      if (target == loss.ignore_index) continue;
      ANDON_CHECK_INDEX(target >= 0 && target < row_.length,
                        "{}: a target must be a class in [0, {}) or ignore_index {}, got {}",
                        loss.op, row_.length, loss.ignore_index, target);
      total += weight_of(target);
    }
    if (loss.reduction == LossReduction::Mean) divisor_ = static_cast<T>(total);
  }

  void forward(T* out) const {
    const int64_t samples = loss_.rows.outer;
    if (loss_.reduction == LossReduction::None) return write_losses(out);
    const Scratch<T> losses(samples);
    write_losses(losses.data());
    *out = Row<T>{samples}.fold(Elements<T>{losses.data()}) / divisor_;
  }

  void backward(T* out, const T* grad) const {
    const T all_weights = weight_ ? row_.fold(Elements<T>{weight_}) : static_cast<T>(row_.length);
    for_each_item(loss_.rows.outer, kCost * row_.length, [&](int64_t i) HWY_ATTR {
      const int64_t target = loss_.targets[i];
      T* dx = out + i * row_.length;
      if (target == loss_.ignore_index || !loss_.from_logits) std::fill_n(dx, row_.length, T{0});
      if (target == loss_.ignore_index) return;
      const T scale = grad[loss_.reduction == LossReduction::None ? i : 0] / divisor_;
      const T target_mass = on_target_ * weight_of(target);
      if (loss_.from_logits) {
        Exponentials<T> sums;
        exponentiate(row_, 1, &sums, dx, scores(i));
        const T factor = scale * (target_mass + on_all_ * all_weights) / first_lane(sums.total);
        row_.each([=](auto at) HWY_ATTR { at.store(dx, at.load(dx) * factor); });
      }
      if (on_all_ != 0) {
        const T spread = scale * on_all_;
        row_.each([=, weight = weight_](auto at)
                      HWY_ATTR { at.store(dx, at.load(dx) - load_or(at, weight, 1) * spread); });
      }
      dx[target] -= scale * target_mass;
    });
  }

 private:
  const T* scores(int64_t i) const { return static_cast<const T*>(loss_.scores) + i * row_.length; }
  T weight_of(int64_t target) const { return weight_ ? weight_[target] : 1; }

  void write_losses(T* losses) const {
    const int64_t cost = loss_.from_logits ? kCost * (row_.length + 16) : 4;
    parallel_for(0, loss_.rows.outer, grain_for(cost), [&](int64_t first, int64_t last) HWY_ATTR {
      const Scratch<T> work(row_.length);
      for (int64_t i = first; i < last; ++i) {
        losses[i] = loss_.targets[i] == loss_.ignore_index ? 0 : loss_of(i, work.data());
      }
    });
  }

  T loss_of(int64_t i, T* work) const {
    const T* x = scores(i);
    const int64_t target = loss_.targets[i];
    if (!loss_.from_logits) return smoothed(x, target, 0, 0);
    Exponentials<T> sums;
    exponentiate(row_, 1, &sums, work, x);
    return smoothed(x, target, first_lane(sums.shift), first_lane(log(sums.total)));
  }

  T smoothed(const T* x, int64_t target, T shift, T log_total) const {
    const T plain = weight_of(target) * (log_total - (x[target] - shift));
    if (on_all_ == 0) return plain;
    const T all = row_.fold([=, weight = weight_](auto at) HWY_ATTR {
      return load_or(at, weight, 1) * (log_total - (at.load(x) - shift));
    });
    return on_target_ * plain + on_all_ * all;
  }

  const ClassLoss& loss_;
  Row<T> row_;
  const T* weight_;
  T on_target_;
  T on_all_;
  T divisor_ = 1;
};

void class_loss(const ClassLoss& loss, void* out) {
  dispatch_float(loss.op, loss.rows.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    ClassLossRows<T>(loss).forward(static_cast<T*>(out));
  });
}

void class_loss_backward(const ClassLoss& loss, void* out, const void* grad) {
  dispatch_float(loss.op, loss.rows.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    ClassLossRows<T>(loss).backward(static_cast<T*>(out), static_cast<const T*>(grad));
  });
}

constexpr SoftmaxKernels kKernels = {forward, backward, class_loss, class_loss_backward};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const SoftmaxKernels* softmax_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
