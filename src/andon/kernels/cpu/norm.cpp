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

  T mean_of(int64_t i) const { return mean ? mean[i] : 0; }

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

// The columns whose virtual lanes stay in the nearest cache together.
constexpr int64_t kBand = 64;

/// Sums `count` rows from `top`, at most a chunk, of `width` columns from `column`.
template <class T, class Term>
HWY_NOINLINE void fold_band(T* out, const Term term, int64_t matrix, int64_t top, int64_t count,
                            int64_t column, int64_t width) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const int64_t whole = width / kLanes;
  const int64_t vectors = pieces(width, kLanes);
  const Part<T> tail{column + whole * kLanes, width - whole * kLanes};
  Vec<T> lanes[kSumLanes * kBand / kLanes];
  for (int64_t v = 0; v < std::min(count, kSumLanes) * vectors; ++v) lanes[v] = 0;
  for (int64_t i = 0; i < count; ++i) {
    Vec<T>* lane = lanes + i % kSumLanes * vectors;
    for (int64_t v = 0; v < whole; ++v)
      lane[v] = lane[v] + term(matrix, top + i, Whole<T>{column + v * kLanes});
    if (whole < vectors) lane[whole] = lane[whole] + term(matrix, top + i, tail);
  }
  for (int64_t half = kSumLanes / 2; half > 0; half /= 2) {
    const int64_t end = (std::min(count, 2 * half) - half) * vectors;
    for (int64_t v = 0; v < end; ++v) lanes[v] = lanes[v] + lanes[v + half * vectors];
  }
  for (int64_t v = 0; v < whole; ++v) lanes[v].store(out + column + v * kLanes);
  if (whole < vectors) tail.store(out, lanes[whole]);
}

/// As `fold_columns`, but each column gets the bits that it would as a `Row`. So the planes of a
/// channels-last input add up as those of a contiguous one do.
template <class T, class Term>
void fold_columns_as_rows(const Lines& lines, T* out, const Term& term) {
  const int64_t chunks = pieces(lines.length, kSumChunk);
  const int64_t bands = pieces(lines.inner, kBand);
  const Scratch<T> partial(chunks > 1 ? lines.count() * chunks : 0);
  T* results = chunks > 1 ? partial.data() : out;
  const int64_t cost = std::min(lines.length, kSumChunk) * std::min(lines.inner, kBand);
  for_each_item(lines.outer * chunks * bands, cost, [&](int64_t task) HWY_ATTR {
    const int64_t chunk = task / bands;
    const int64_t matrix = chunk / chunks;
    const int64_t skipped = chunk % chunks * kSumChunk;
    const int64_t column = task % bands * kBand;
    fold_band(results + chunk * lines.inner, term, matrix, matrix * lines.length + skipped,
              std::min(kSumChunk, lines.length - skipped), column,
              std::min(kBand, lines.inner - column));
  });
  if (chunks == 1) return;
  fold_columns_as_rows({lines.dtype, lines.outer, chunks, lines.inner}, out,
                       ColumnElements<T>{results, lines.inner});
}

template <class T>
class BatchNorm : Operands<T> {
  using Operands<T>::lines, Operands<T>::input, Operands<T>::weight, Operands<T>::mean,
      Operands<T>::rstd;

 public:
  BatchNorm(const Normalization& norm, bool training)
      : Operands<T>(norm),
        channels_(lines.length),
        samples_(lines.outer),
        positions_(norm.channels_last ? lines.inner : 1),
        plane_{lines.inner / positions_},
        count_(static_cast<double>(lines.count())),
        training_(training) {
    lines = {lines.dtype, samples_ * positions_, channels_, plane_.length};
  }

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

  bool is_small(int64_t plane) const {
    // The repeating must be paid for by several samples.
    return plane == 1 || (plane <= 256 && samples_ >= 16);
  }
  bool has_small_planes() const { return is_small(plane_.length); }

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
  /// Each channel's sum of `term(row, cursor)`, in the order that a contiguous input has: small
  /// planes are added to each other first, and large ones are summed one by one.
  template <class Term>
  void sum_channels(const Group& group, double* totals, const Term& term) const {
    const int64_t width = group.columns.inner;
    const int64_t count = group.end_channel - group.first_channel;
    if (!is_small(positions_)) {
      const Scratch<T> planes(samples_ * width);
      fold_columns_as_rows({lines.dtype, samples_, positions_, width}, planes.data(),
                           [=](int64_t, int64_t row, auto at) HWY_ATTR { return term(row, at); });
      std::fill_n(totals, count, 0.0);
      for (int64_t n = 0; n < samples_; ++n) {
        for (int64_t c = 0; c < count; ++c) totals[c] += planes[n * width + c];
      }
      return;
    }
    const Scratch<T> sums((positions_ + 1) * width);
    fold_columns(
        {lines.dtype, positions_, samples_, width}, sums.data(),
        [term, samples = samples_, positions = positions_](int64_t position, int64_t row, auto at)
            HWY_ATTR { return term((row - position * samples) * positions + position, at); });
    T* own = sums.data();
    if (positions_ > 1) {
      own += positions_ * width;
      fold_columns_as_rows({lines.dtype, 1, positions_, width}, own,
                           ColumnElements<T>{sums.data(), width});
    }
    for (int64_t c = 0; c < count; ++c, own += plane_.length)
      totals[c] = plane_.length == 1 ? *own : plane_.fold(Elements<T>{own});
  }
  /// The term of `sum_channels` for a plain array.
  struct Values {
    const T* array;
    int64_t stride;

    template <class Cursor>
    HWY_INLINE Vec<T> operator()(int64_t row, Cursor at) const {
      return at.load(array + row * stride);
    }
  };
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
    const Scratch<double> totals(group.end_channel - group.first_channel);
    if (training_) sum_channels(group, totals.data(), Values{x, stride});
    for (int64_t c = group.first_channel; c < group.end_channel; ++c) {
      if (training_) mean[c] = static_cast<T>(totals[c - group.first_channel] / count_);
      repeat(group, c, center, mean[c]);
    }
    if (training_) {
      sum_channels(group, totals.data(), [=](int64_t row, auto at) HWY_ATTR {
        const Vec<T> deviation = at.load(x + row * stride) - at.load(center);
        return deviation * deviation;
      });
    }
    for (int64_t c = group.first_channel; c < group.end_channel; ++c) {
      if (training_) record(c, totals[c - group.first_channel], eps, running);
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
    const Scratch<double> dots(group.end_channel - group.first_channel);
    const Scratch<double> totals(group.end_channel - group.first_channel);
    sum_channels(group, dots.data(), [=](int64_t row, auto at) HWY_ATTR {
      return at.load(dy + row * stride) * (at.load(x + row * stride) - at.load(center));
    });
    sum_channels(group, totals.data(), Values{dy, stride});
    for (int64_t c = group.first_channel; c < group.end_channel; ++c) {
      const Slope slope =
          finish_channel(out, c, totals[c - group.first_channel], dots[c - group.first_channel]);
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
  int64_t samples_;
  /// With the channels last, each of a sample's positions counts as a sample with planes of one
  /// element. Otherwise this is 1.
  int64_t positions_;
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
    if (norm.mean) norm.mean[i] = row.fold(Elements<T>{x}) / count;
    const T mean = norm.mean_of(i);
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
  const auto deviation = [x = norm.input + i * row.length, mean = norm.mean_of(i)](auto at)
                             HWY_ATTR { return at.load(x) - mean; };
  const T tilt = row.fold([=](auto at) HWY_ATTR { return weighted(at) * deviation(at); }) * rstd *
                 rstd / count;
  const T offset = norm.mean ? row.fold(weighted) / count : 0;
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
      fold_columns(
          columns, &weight_shares[block * width],
          [=, x = norm.input + top * width](int64_t, int64_t row, auto at) HWY_ATTR {
            return at.load(dy + row * width) *
                   ((at.load(x + row * width) - norm.mean_of(top + row)) * norm.rstd[top + row]);
          });
    }
    if (out.bias) fold_columns(columns, &bias_shares[block * width], ColumnElements<T>{dy, width});
  });
  const Lines shares{norm.lines.dtype, 1, blocks, width};
  if (out.weight) fold_columns(shares, out.weight, ColumnElements<T>{weight_shares.data(), width});
  if (out.bias) fold_columns(shares, out.bias, ColumnElements<T>{bias_shares.data(), width});
}

/// Group `i`, counted through all the samples, has planes [i * size_, (i + 1) * size_).
template <class T>
class GroupNorm : Operands<T> {
  using Operands<T>::lines, Operands<T>::input, Operands<T>::weight, Operands<T>::mean,
      Operands<T>::rstd;

 public:
  GroupNorm(const Normalization& norm, int64_t groups)
      : Operands<T>(norm),
        channels_(lines.length),
        size_(channels_ / groups),
        groups_(lines.outer * groups),
        planes_(lines.outer * channels_),
        plane_{lines.inner},
        count_(static_cast<double>(size_ * lines.inner)),
        by_columns_(norm.channels_last || lines.inner == 1) {}

  void forward(T* out, const T* bias, double eps) const {
    if (by_columns_) return forward_columns(out, bias, eps);
    for_each_item(groups_, kCost * size_ * plane_.length, [&](int64_t i) HWY_ATTR {
      double total = 0;
      for_each_plane(i, [&](int64_t p, int64_t) HWY_ATTR {
        total += plane_.fold(Elements<T>{input + p * plane_.length});
      });
      const T center = mean[i] = static_cast<T>(total / count_);
      double squares = 0;
      for_each_plane(i, [&](int64_t p, int64_t) HWY_ATTR {
        squares += squared_deviations(plane_, input + p * plane_.length, center);
      });
      rstd[i] = reciprocal_deviation<T>(squares / count_, eps);
      for_each_plane(i, [&](int64_t p, int64_t c) HWY_ATTR {
        plane_.each([center, x = input + p * plane_.length, y = out + p * plane_.length,
                     scale = weight_of(c) * rstd[i], shift = bias ? bias[c] : 0](auto at)
                        HWY_ATTR { at.store(y, (at.load(x) - center) * scale + shift); });
      });
    });
  }

  void backward(const Gradients<T>& out, const T* grad) const {
    // For each plane, the sum of its gradient and that of the gradient times the deviation.
    const Scratch<T> sums(2 * planes_);
    T* totals = sums.data();
    T* dots = totals + planes_;
    if (by_columns_) {
      backward_columns(out.input, grad, totals, dots);
    } else {
      for_each_item(groups_, kCost * size_ * plane_.length,
                    [&](int64_t i) HWY_ATTR { backward_group(i, out.input, grad, totals, dots); });
    }
    const Lines shares{lines.dtype, 1, lines.outer, channels_};
    if (out.weight) fold_columns(shares, out.weight, ColumnElements<T>{dots, channels_});
    if (out.bias) fold_columns(shares, out.bias, ColumnElements<T>{totals, channels_});
  }

 private:
  /// The input's gradient is `grad * weight * rstd - offset - deviation * tilt`.
  struct Slope {
    T offset;
    T tilt;
  };

  T weight_of(int64_t c) const { return weight ? weight[c] : 1; }

  /// Calls `body(plane, channel)`.
  template <class Body>
  HWY_INLINE void for_each_plane(int64_t i, const Body& body) const {
    const int64_t first = i * size_;
    const int64_t channel = first % channels_;
    for (int64_t k = 0; k < size_; ++k) body(first + k, channel + k);
  }

  /// Leaves in `dots` each plane's share of the weight's gradient.
  Slope finish_group(int64_t i, const T* totals, T* dots) const {
    double total = 0;
    double dot = 0;
    for_each_plane(i, [&](int64_t p, int64_t c) HWY_ATTR {
      dots[p] *= rstd[i];
      total += static_cast<double>(weight_of(c)) * totals[p];
      dot += static_cast<double>(weight_of(c)) * dots[p];
    });
    return {static_cast<T>(total * rstd[i] / count_),
            static_cast<T>(dot * rstd[i] * rstd[i] / count_)};
  }

  void backward_group(int64_t i, T* out, const T* grad, T* totals, T* dots) const {
    const T center = mean[i];
    for_each_plane(i, [&](int64_t p, int64_t) HWY_ATTR {
      const T* x = input + p * plane_.length;
      const T* dy = grad + p * plane_.length;
      dots[p] = plane_.fold([=](auto at) HWY_ATTR { return at.load(dy) * (at.load(x) - center); });
      totals[p] = plane_.fold(Elements<T>{dy});
    });
    const Slope slope = finish_group(i, totals, dots);
    if (!out) return;
    for_each_plane(i, [&](int64_t p, int64_t c) HWY_ATTR {
      const int64_t start = p * plane_.length;
      plane_.each([=, x = input + start, dy = grad + start, dx = out + start,
                   scale = weight_of(c) * rstd[i]](auto at) HWY_ATTR {
        at.store(dx, at.load(dy) * scale - slope.offset - (at.load(x) - center) * slope.tilt);
      });
    });
  }

  // With the channels last, a sample is a matrix with a column per channel. Sums run down the
  // columns, and each group's coefficients are repeated for its columns.

  Lines columns() const { return {lines.dtype, lines.outer, plane_.length, channels_}; }

  double average_of(int64_t i, const T* sums) const {
    double total = 0;
    for (int64_t p = i * size_; p < (i + 1) * size_; ++p) total += sums[p];
    return total / count_;
  }

  /// Calls `body(start of a row, start of its sample's coefficients, cursor)`.
  template <class Body>
  void for_each_vector(const Body& body) const {
    for_each_item(lines.count(), channels_, [&](int64_t row) HWY_ATTR {
      Row<T>{channels_}.each(
          [body, start = row * channels_, sample = row / plane_.length * channels_](auto at)
              HWY_ATTR { body(start, sample, at); });
    });
  }

  void forward_columns(T* out, const T* bias, double eps) const {
    const Scratch<T> work(2 * planes_);
    T* center = work.data();
    T* scale = center + planes_;
    const T* x = input;
    const int64_t width = channels_;
    fold_columns_as_rows(columns(), center, ColumnElements<T>{x, width});
    for_each_item(groups_, kCost * size_, [&](int64_t i) HWY_ATTR {
      mean[i] = static_cast<T>(average_of(i, center));
      std::fill_n(center + i * size_, size_, mean[i]);
    });
    fold_columns_as_rows(columns(), scale, [=](int64_t n, int64_t row, auto at) HWY_ATTR {
      const Vec<T> deviation = at.load(x + row * width) - at.load(center + n * width);
      return deviation * deviation;
    });
    for_each_item(groups_, kCost * size_, [&](int64_t i) HWY_ATTR {
      rstd[i] = reciprocal_deviation<T>(average_of(i, scale), eps);
      for_each_plane(i, [&](int64_t p, int64_t c) HWY_ATTR { scale[p] = weight_of(c) * rstd[i]; });
    });
    for_each_vector([=](int64_t start, int64_t sample, auto at) HWY_ATTR {
      at.store(out + start,
               (at.load(x + start) - at.load(center + sample)) * at.load(scale + sample) +
                   load_or(at, bias, 0));
    });
  }

  void backward_columns(T* out, const T* grad, T* totals, T* dots) const {
    const Scratch<T> work(4 * planes_);
    T* center = work.data();
    T* scale = center + planes_;
    T* offset = scale + planes_;
    T* tilt = offset + planes_;
    const T* x = input;
    const int64_t width = channels_;
    for (int64_t i = 0; i < groups_; ++i) std::fill_n(center + i * size_, size_, mean[i]);
    fold_columns_as_rows(columns(), dots, [=](int64_t n, int64_t row, auto at) HWY_ATTR {
      return at.load(grad + row * width) * (at.load(x + row * width) - at.load(center + n * width));
    });
    fold_columns_as_rows(columns(), totals, ColumnElements<T>{grad, width});
    for_each_item(groups_, kCost * size_, [&](int64_t i) HWY_ATTR {
      const Slope slope = finish_group(i, totals, dots);
      for_each_plane(i, [&](int64_t p, int64_t c) HWY_ATTR {
        scale[p] = weight_of(c) * rstd[i];
        offset[p] = slope.offset;
        tilt[p] = slope.tilt;
      });
    });
    if (!out) return;
    for_each_vector([=](int64_t start, int64_t sample, auto at) HWY_ATTR {
      const Vec<T> deviation = at.load(x + start) - at.load(center + sample);
      at.store(out + start, at.load(grad + start) * at.load(scale + sample) -
                                at.load(offset + sample) - deviation * at.load(tilt + sample));
    });
  }

  int64_t channels_;
  int64_t size_;
  int64_t groups_;
  int64_t planes_;
  Row<T> plane_;
  double count_;
  bool by_columns_;
};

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

void group_norm(const Normalization& norm, int64_t groups, void* out, const void* bias,
                double eps) {
  dispatch_float("group_norm", norm.lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    GroupNorm<T>(norm, groups).forward(static_cast<T*>(out), static_cast<const T*>(bias), eps);
  });
}

void group_norm_backward(const Normalization& norm, int64_t groups, const NormGradients& out,
                         const void* grad) {
  dispatch_float("group_norm", norm.lines.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    GroupNorm<T>(norm, groups).backward(Gradients<T>(out), static_cast<const T*>(grad));
  });
}

constexpr NormKernels kKernels = {batch_norm,          batch_norm_backward, layer_norm,
                                  layer_norm_backward, group_norm,          group_norm_backward};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const NormKernels* norm_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
