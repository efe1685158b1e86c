#include "andon/kernels/norm.h"

#include <algorithm>
#include <cmath>

#include "andon/core/dispatch.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

// Variances come from a second pass over deviations from the mean, which stays accurate when the
// mean is large. A channel or a row goes through all its passes at once, while it is in the cache.

// The cost of an element, in additions.
constexpr int64_t kCost = 4;

template <class T>
struct Operands {
  explicit Operands(const Normalization& norm)
      : lines(norm.lines),
        input(static_cast<const T*>(norm.input)),
        weight(static_cast<const T*>(norm.weight)),
        mean(static_cast<T*>(norm.mean)),
        rstd(static_cast<T*>(norm.rstd)) {}

  Lines lines;
  const T* input;
  const T* weight;
  T* mean;
  T* rstd;
};

template <class T>
struct Gradients {
  explicit Gradients(const NormGradients& out)
      : input(static_cast<T*>(out.input)),
        weight(static_cast<T*>(out.weight)),
        bias(static_cast<T*>(out.bias)) {}

  T* input;
  T* weight;
  T* bias;
};

template <class T>
HWY_INLINE T squared_deviations(Row<T> row, const T* x, T mean) {
  return row.fold([=](auto at) HWY_ATTR {
    const Vec<T> deviation = at.load(x) - mean;
    return deviation * deviation;
  });
}

template <class T>
T reciprocal_deviation(double variance, double eps) {
  return static_cast<T>(1 / std::sqrt(variance + eps));
}

template <class T>
class BatchNorm : Operands<T> {
  using Operands<T>::lines, Operands<T>::input, Operands<T>::weight, Operands<T>::mean,
      Operands<T>::rstd;

 public:
  BatchNorm(const Normalization& norm, bool training)
      : Operands<T>(norm),
        channels_(lines.length),
        plane_{lines.inner},
        count_(static_cast<double>(lines.count())),
        training_(training) {}

  void forward(T* out, const T* bias, double eps, const RunningStats& running) const {
    if (!training_) {
      for (int64_t c = 0; c < channels_; ++c) {
        mean[c] = static_cast<const T*>(running.mean)[c];
        rstd[c] = reciprocal_deviation<T>(static_cast<const T*>(running.variance)[c], eps);
      }
    }
    if (plane_.length == 1 || (training_ && has_small_planes())) {
      return for_each_group([&](const Group& group)
                                HWY_ATTR { forward_columns(group, out, bias, eps, running); });
    }
    if (!training_) {
      return for_each_item(lines.outer * channels_, plane_.length, [&](int64_t p) HWY_ATTR {
        normalize_plane(out, bias, p % channels_, p * plane_.length);
      });
    }
    for_each_item(channels_, kCost * lines.count(), [&](int64_t c) HWY_ATTR {
      double total = 0;
      for_each_plane(c,
                     [&](int64_t at) HWY_ATTR { total += plane_.fold(Elements<T>{input + at}); });
      mean[c] = static_cast<T>(total / count_);
      double squares = 0;
      for_each_plane(c, [&](int64_t at) HWY_ATTR {
        squares += squared_deviations(plane_, input + at, mean[c]);
      });
      record(c, squares, eps, running);
      for_each_plane(c, [&](int64_t at) HWY_ATTR { normalize_plane(out, bias, c, at); });
    });
  }

  void backward(const Gradients<T>& out, const T* grad) const {
    if (has_small_planes()) {
      return for_each_group([&](const Group& group)
                                HWY_ATTR { backward_columns(group, out, grad); });
    }
    for_each_item(channels_, kCost * lines.count(), [&](int64_t c) HWY_ATTR {
      const T center = mean[c];
      double total = 0;
      double dot = 0;
      for_each_plane(c, [&](int64_t start) HWY_ATTR {
        const T* x = input + start;
        const T* dy = grad + start;
        dot += plane_.fold([=](auto at) HWY_ATTR { return at.load(dy) * (at.load(x) - center); });
        total += plane_.fold(Elements<T>{dy});
      });
      const Slope slope = finish_channel(out, c, total, dot);
      if (!out.input) return;
      for_each_plane(c, [&](int64_t start) HWY_ATTR {
        const T* x = input + start;
        const T* dy = grad + start;
        T* dx = out.input + start;
        plane_.each([=, training = training_](auto at) HWY_ATTR {
          at.store(dx, input_gradient(training, at.load(dy), at.load(x) - center, slope.offset,
                                      slope.tilt, slope.scale));
        });
      });
    });
  }

 private:
  /// A channel's coefficients in `input_gradient`.
  struct Slope {
    T offset;
    T tilt;
    T scale;
  };

  static HWY_INLINE Vec<T> input_gradient(bool training, Vec<T> grad, Vec<T> deviation,
                                          Vec<T> offset, Vec<T> tilt, Vec<T> scale) {
    return (training ? grad - offset - deviation * tilt : grad) * scale;
  }

  T scale_of(int64_t c) const { return weight ? weight[c] * rstd[c] : rstd[c]; }

  template <class Body>
  HWY_INLINE void for_each_plane(int64_t c, const Body& body) const {
    for (int64_t n = 0; n < lines.outer; ++n) body((n * channels_ + c) * plane_.length);
  }

  void record(int64_t c, double squares, double eps, const RunningStats& running) const {
    rstd[c] = reciprocal_deviation<T>(squares / count_, eps);
    const auto blend = [&](void* averages, double value) {
      if (averages == nullptr) return;
      T& average = static_cast<T*>(averages)[c];
      average = static_cast<T>(running.momentum * value + (1 - running.momentum) * average);
    };
    blend(running.mean, mean[c]);
    blend(running.variance, squares / (count_ - 1));
  }

  void normalize_plane(T* out, const T* bias, int64_t c, int64_t start) const {
    const T* x = input + start;
    T* y = out + start;
    plane_.each([=, center = mean[c], scale = scale_of(c), shift = bias ? bias[c] : 0](auto at)
                    HWY_ATTR { at.store(y, (at.load(x) - center) * scale + shift); });
  }

  Slope finish_channel(const Gradients<T>& out, int64_t c, double total, double dot) const {
    if (out.weight) out.weight[c] = static_cast<T>(dot * rstd[c]);
    if (out.bias) out.bias[c] = static_cast<T>(total);
    return {static_cast<T>(total / count_), static_cast<T>(dot * rstd[c] * rstd[c] / count_),
            scale_of(c)};
  }

  // Small planes, and above all the single elements of channels-last inputs, would leave vectors
  // half empty. Adjacent channels are then taken together, as the columns of a matrix with a row
  // per sample, and each channel's coefficients are repeated for its columns.

  bool has_small_planes() const {
    // The repeating must be paid for by several samples.
    return plane_.length == 1 || (plane_.length <= 256 && lines.outer >= 16);
  }

  struct Group {
    int64_t first_channel;
    int64_t end_channel;
    int64_t start;
    Lines columns;
  };

  template <class Body>
  void for_each_group(const Body& body) const {
    constexpr int64_t kColumns = 512;
    const int64_t size = plane_.length == 1 ? channels_ : kColumns / plane_.length;
    for_each_item(pieces(channels_, size), kCost * size * lines.count(), [&](int64_t i) HWY_ATTR {
      const int64_t first = i * size;
      const int64_t end = std::min(first + size, channels_);
      body(Group{first,
                 end,
                 first * plane_.length,
                 {lines.dtype, 1, lines.outer, (end - first) * plane_.length}});
    });
  }

  T* columns_of(const Group& group, int64_t c, T* array) const {
    return array + (c - group.first_channel) * plane_.length;
  }
  double total_of(const Group& group, int64_t c, T* sums) const {
    const T* own = columns_of(group, c, sums);
    return plane_.length == 1 ? *own : plane_.fold(Elements<T>{own});
  }
  void repeat(const Group& group, int64_t c, T* array, T value) const {
    T* own = columns_of(group, c, array);
    if (plane_.length == 1) {
      *own = value;
    } else {
      plane_.each([=](auto at) HWY_ATTR { at.store(own, Vec<T>(value)); });
    }
  }

  void forward_columns(const Group& group, T* out, const T* bias, double eps,
                       const RunningStats& running) const {
    const int64_t width = group.columns.inner;
    const int64_t stride = channels_ * plane_.length;
    const T* x = input + group.start;
    T* y = out + group.start;
    const Scratch<T> work(3 * width);
    T* center = work.data();
    T* scale = center + width;
    T* shift = scale + width;
    if (training_) fold_columns(group.columns, center, ColumnElements<T>{x, stride});
    for (int64_t c = group.first_channel; c < group.end_channel; ++c) {
      if (training_) mean[c] = static_cast<T>(total_of(group, c, center) / count_);
      repeat(group, c, center, mean[c]);
    }
    if (training_) {
      fold_columns(group.columns, scale, [=](int64_t, int64_t row, auto at) HWY_ATTR {
        const Vec<T> deviation = at.load(x + row * stride) - at.load(center);
        return deviation * deviation;
      });
    }
    for (int64_t c = group.first_channel; c < group.end_channel; ++c) {
      if (training_) record(c, total_of(group, c, scale), eps, running);
      repeat(group, c, scale, scale_of(c));
      repeat(group, c, shift, bias ? bias[c] : 0);
    }
    for_each_item(lines.outer, width, [=](int64_t row) HWY_ATTR {
      Row<T>{width}.each([=](auto at) HWY_ATTR {
        at.store(y + row * stride,
                 (at.load(x + row * stride) - at.load(center)) * at.load(scale) + at.load(shift));
      });
    });
  }

  void backward_columns(const Group& group, const Gradients<T>& out, const T* grad) const {
    const int64_t width = group.columns.inner;
    const int64_t stride = channels_ * plane_.length;
    const T* x = input + group.start;
    const T* dy = grad + group.start;
    const Scratch<T> work(4 * width);
    T* center = work.data();
    T* offset = center + width;
    T* tilt = offset + width;
    T* scale = tilt + width;
    for (int64_t c = group.first_channel; c < group.end_channel; ++c)
      repeat(group, c, center, mean[c]);
    fold_columns(group.columns, tilt, [=](int64_t, int64_t row, auto at) HWY_ATTR {
      return at.load(dy + row * stride) * (at.load(x + row * stride) - at.load(center));
    });
    fold_columns(group.columns, offset, ColumnElements<T>{dy, stride});
    for (int64_t c = group.first_channel; c < group.end_channel; ++c) {
      const Slope slope =
          finish_channel(out, c, total_of(group, c, offset), total_of(group, c, tilt));
      repeat(group, c, offset, slope.offset);
      repeat(group, c, tilt, slope.tilt);
      repeat(group, c, scale, slope.scale);
    }
    if (!out.input) return;
    for_each_item(lines.outer, width,
                  [=, dx = out.input + group.start, training = training_](int64_t row) HWY_ATTR {
                    const int64_t start = row * stride;
                    Row<T>{width}.each([=](auto at) HWY_ATTR {
                      at.store(dx + start,
                               input_gradient(training, at.load(dy + start),
                                              at.load(x + start) - at.load(center), at.load(offset),
                                              at.load(tilt), at.load(scale)));
                    });
                  });
  }

  int64_t channels_;
  Row<T> plane_;
  double count_;
  bool training_;
};

template <class T>
void layer_norm_as(const Operands<T>& norm, T* out, const T* bias, double eps) {
  const Row<T> row{norm.lines.length};
  const auto count = static_cast<T>(row.length);
  for_each_item(norm.lines.outer, kCost * row.length, [&](int64_t i) HWY_ATTR {
    const T* x = norm.input + i * row.length;
    T* y = out + i * row.length;
    const T mean = norm.mean[i] = row.fold(Elements<T>{x}) / count;
    const T rstd = norm.rstd[i] =
        reciprocal_deviation<T>(squared_deviations(row, x, mean) / count, eps);
    row.each([=, weight = norm.weight](auto at) HWY_ATTR {
      at.store(y, (at.load(x) - mean) * rstd * load_or(at, weight, 1) + load_or(at, bias, 0));
    });
  });
}

template <class T>
void layer_norm_input_gradient(const Operands<T>& norm, T* out, const T* grad, int64_t i) {
  const Row<T> row{norm.lines.length};
  const auto count = static_cast<T>(row.length);
  T* dx = out + i * row.length;
  const T rstd = norm.rstd[i];
  const auto weighted = [dy = grad + i * row.length, weight = norm.weight](auto at)
                            HWY_ATTR { return at.load(dy) * load_or(at, weight, 1); };
  const auto deviation = [x = norm.input + i * row.length, mean = norm.mean[i]](auto at)
                             HWY_ATTR { return at.load(x) - mean; };
  const T tilt = row.fold([=](auto at) HWY_ATTR { return weighted(at) * deviation(at); }) * rstd *
                 rstd / count;
  const T offset = row.fold(weighted) / count;
  row.each([=](auto at)
               HWY_ATTR { at.store(dx, (weighted(at) - offset - deviation(at) * tilt) * rstd); });
}

template <class T>
void layer_norm_backward_as(const Operands<T>& norm, const Gradients<T>& out, const T* grad) {
  const int64_t width = norm.lines.length;
  const int64_t blocks = pieces(norm.lines.outer, kColumnBlock);
  // Each block of rows leaves its share of the parameters' gradients before it leaves the cache.
  const Scratch<T> weight_shares(out.weight ? blocks * width : 0);
  const Scratch<T> bias_shares(out.bias ? blocks * width : 0);
  for_each_item(blocks, kCost * kColumnBlock * width, [&](int64_t block) HWY_ATTR {
    const int64_t top = block * kColumnBlock;
    const Lines columns{norm.lines.dtype, 1, std::min(kColumnBlock, norm.lines.outer - top), width};
    if (out.input) {
      for_each_item(columns.length, kCost * width, [&](int64_t i) HWY_ATTR {
        layer_norm_input_gradient(norm, out.input, grad, top + i);
      });
    }
    const T* dy = grad + top * width;
    if (out.weight) {
      fold_columns(columns, &weight_shares[block * width],
                   [=, x = norm.input + top * width, mean = norm.mean + top,
                    rstd = norm.rstd + top](int64_t, int64_t row, auto at) HWY_ATTR {
                     return at.load(dy + row * width) *
                            ((at.load(x + row * width) - mean[row]) * rstd[row]);
                   });
    }
    if (out.bias) fold_columns(columns, &bias_shares[block * width], ColumnElements<T>{dy, width});
  });
  const Lines shares{norm.lines.dtype, 1, blocks, width};
  if (out.weight) fold_columns(shares, out.weight, ColumnElements<T>{weight_shares.data(), width});
  if (out.bias) fold_columns(shares, out.bias, ColumnElements<T>{bias_shares.data(), width});
}

void batch_norm(const Normalization& norm, void* out, const void* bias, double eps, bool training,
                const RunningStats& running) {
  dispatch_float("batch_norm", norm.lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    BatchNorm<T>(norm, training)
        .forward(static_cast<T*>(out), static_cast<const T*>(bias), eps, running);
  });
}

void batch_norm_backward(const Normalization& norm, const NormGradients& out, const void* grad,
                         bool training) {
  dispatch_float("batch_norm", norm.lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    BatchNorm<T>(norm, training).backward(Gradients<T>(out), static_cast<const T*>(grad));
  });
}

void layer_norm(const Normalization& norm, void* out, const void* bias, double eps) {
  dispatch_float("layer_norm", norm.lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    layer_norm_as(Operands<T>(norm), static_cast<T*>(out), static_cast<const T*>(bias), eps);
  });
}

void layer_norm_backward(const Normalization& norm, const NormGradients& out, const void* grad) {
  dispatch_float("layer_norm", norm.lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    layer_norm_backward_as(Operands<T>(norm), Gradients<T>(out), static_cast<const T*>(grad));
  });
}

constexpr NormKernels kKernels = {batch_norm, batch_norm_backward, layer_norm, layer_norm_backward};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const NormKernels* norm_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
