#include "andon/kernels/resample.h"

#include <algorithm>
#include <cstring>

#include "andon/core/allocator.h"
#include "andon/core/parallel.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/targets.h"
#include "andon/kernels/cpu/tiles.h"
#include "andon/kernels/inside.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/resample.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

int64_t source_of(const AxisMap& axis, int64_t position) {
  return axis.is_identity() ? position : axis.sources[position];
}

// Picks along the width. A pixel is all the bytes of `inner`.
class RowPicker {
 public:
  RowPicker(const AxisMap& axis, int64_t pixel_bytes) : axis_(axis), bytes_(pixel_bytes) {
    for (int64_t begin = 0, end = 1; end <= axis.out_size; ++end) {
      if (end < axis.out_size && source_of(axis, end) == source_of(axis, end - 1) + 1) continue;
      if (end - begin > run_end_ - run_begin_ && (end - begin >= 8 || axis.is_identity())) {
        run_begin_ = begin;
        run_end_ = end;
      }
      begin = end;
    }
  }

  void operator()(char* out, const char* row) const {
    singly(out, row, 0, run_begin_);
    std::memcpy(out + run_begin_ * bytes_, row + source_of(axis_, run_begin_) * bytes_,
                (run_end_ - run_begin_) * bytes_);
    singly(out, row, run_end_, axis_.out_size);
  }

 private:
  void singly(char* out, const char* row, int64_t begin, int64_t end) const {
    const int64_t* const sources = axis_.sources.data();
    const auto copy = [=](auto bytes) {
      for (int64_t x = begin; x < end; ++x) {
        std::memcpy(out + x * bytes, row + sources[x] * bytes, bytes);
      }
    };
    switch (bytes_) {
      case 1:
        return copy(std::integral_constant<int64_t, 1>());
      case 2:
        return copy(std::integral_constant<int64_t, 2>());
      case 4:
        return copy(std::integral_constant<int64_t, 4>());
      case 8:
        return copy(std::integral_constant<int64_t, 8>());
      default:
        return copy(bytes_);
    }
  }

  const AxisMap& axis_;
  int64_t bytes_;
  // The longest stretch of adjacent sources, which for padding is nearly all of the row.
  int64_t run_begin_ = 0;
  int64_t run_end_ = 0;
};

void pick(void* out, const void* input, const Resampling& resampling) {
  const AxisMap& z = resampling.axes[0];
  const AxisMap& y = resampling.axes[1];
  const AxisMap& x = resampling.axes[2];
  const int64_t pixel = resampling.inner * element_size(resampling.dtype);
  const int64_t row_bytes = x.out_size * pixel;
  const RowPicker pick_row(x, pixel);
  const int64_t rows = resampling.outer * z.out_size * y.out_size;
  parallel_for(0, rows, grain_for(row_bytes / 2), [&](int64_t first, int64_t last) {
    const char* previous = nullptr;
    for (int64_t row = first; row < last;) {
      const int64_t slice = row / y.out_size;
      const int64_t plane = slice / z.out_size * z.size + source_of(z, slice % z.out_size);
      for (int64_t i = row % y.out_size; i < y.out_size && row < last; ++i, ++row) {
        char* const to = static_cast<char*>(out) + row * row_bytes;
        const char* const from =
            static_cast<const char*>(input) + (plane * y.size + source_of(y, i)) * x.size * pixel;
        if (from == previous) {
          std::memcpy(to, to - row_bytes, row_bytes);
        } else {
          pick_row(to, from);
        }
        previous = from;
      }
    }
  });
}

// One axis of `mix`, on arrays of shape [outer, size, inner].
template <class T>
class Mixer {
 public:
  explicit Mixer(const AxisMap& axis)
      : axis_(axis), weights_(axis.weights.begin(), axis.weights.end()) {}

  void run(T* out, const T* input, int64_t outer, int64_t inner) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (inner == 1 && outer >= 4) return run_across_rows(out, input, outer);
    } else {
      if (inner <= 4 && outer >= 4) return run_bytes_across_rows(out, input, outer, inner);
    }
    const int64_t cost = inner * ceil_div(static_cast<int64_t>(weights_.size()), axis_.out_size);
    parallel_for(
        0, outer * axis_.out_size, grain_for(cost + 8), [&](int64_t first, int64_t last) HWY_ATTR {
          const T* block = input + first / axis_.out_size * axis_.size * inner;
          for (int64_t line = first, i = first % axis_.out_size; line < last; ++line, ++i) {
            if (i == axis_.out_size) {
              i = 0;
              block += axis_.size * inner;
            }
            mix_line(out + line * inner, block, i, inner);
          }
        });
  }

 private:
  // Along the last dim the sources are scattered, so the vectors lie across the rows instead.
  void run_across_rows(T* out, const T* input, int64_t rows) const {
    constexpr int64_t kLanes = Vec<T>::kLanes;
    const TileKernels<T>& tiles = tile_kernels(TypeTag<T>{});
    const int64_t size = axis_.size;
    const int64_t out_size = axis_.out_size;
    const int64_t grain = grain_for(2 * kLanes * (size + out_size));
    parallel_for(0, ceil_div(rows, kLanes), grain, [&](int64_t first, int64_t last) HWY_ATTR {
      const Scratch<T> before(size * kLanes);
      const Scratch<T> after(out_size * kLanes);
      for (int64_t row = first * kLanes; row < last * kLanes; row += kLanes) {
        const int64_t count = std::min(kLanes, rows - row);
        tiles.pack(before.data(), kLanes, {input + row * size, 1, size}, size, count);
        for (int64_t i = 0; i < out_size; ++i)
          mix_vectors<1>(&after[i * kLanes], before.data(), i, kLanes);
        tiles.copy(out + row * out_size, out_size, {after.data(), 1, kLanes}, count, out_size);
      }
    });
  }

  // The same for bytes, whose pixels are short too. They pass through the transposes as floats.
  void run_bytes_across_rows(T* out, const T* input, int64_t rows, int64_t inner) const {
    using V = Vec<float>;
    constexpr int64_t kLanes = V::kLanes;
    const TileKernels<float>& tiles = tile_kernels(TypeTag<float>{});
    const int64_t size = axis_.size * inner;
    const int64_t out_size = axis_.out_size * inner;
    const int64_t grain = grain_for(2 * kLanes * (size + out_size));
    parallel_for(0, ceil_div(rows, kLanes), grain, [&](int64_t first, int64_t last) HWY_ATTR {
      const hn::ScalableTag<int32_t> ints;
      const Scratch<float> wide(std::max(size, out_size) * kLanes);
      const Scratch<float> before(size * kLanes);
      const Scratch<float> after(out_size * kLanes);
      float* const flat = wide.data();
      for (int64_t row = first * kLanes; row < last * kLanes; row += kLanes) {
        const int64_t count = std::min(kLanes, rows - row);
        const T* const from = input + row * size;
        for (int64_t j = 0, end = count * size; j < end; ++j) flat[j] = from[j];
        tiles.pack(before.data(), kLanes, {flat, 1, size}, size, count);
        for (int64_t i = 0; i < axis_.out_size; ++i) {
          for (int64_t j = 0; j < inner; ++j) {
            auto sum = hn::Set(ints, (1 << axis_.shift) / 2);
            for (int64_t k = axis_.starts[i]; k < axis_.starts[i + 1]; ++k) {
              const V values = V::load(&before[(axis_.sources[k] * inner + j) * kLanes]);
              sum = hn::Add(sum,
                            hn::Mul(hn::ConvertTo(ints, values.raw), hn::Set(ints, weights_[k])));
            }
            sum = hn::Min(hn::Max(hn::ShiftRightSame(sum, axis_.shift), hn::Zero(ints)),
                          hn::Set(ints, 255));
            V(hn::ConvertTo(V::Tag(), sum)).store(&after[(i * inner + j) * kLanes]);
          }
        }
        tiles.copy(flat, out_size, {after.data(), 1, kLanes}, count, out_size);
        T* const to = out + row * out_size;
        for (int64_t j = 0, end = count * out_size; j < end; ++j) to[j] = static_cast<T>(flat[j]);
      }
    });
  }

  template <int kVectors>
  HWY_INLINE void mix_vectors(T* out, const T* block, int64_t i, int64_t inner) const {
    using V = Vec<T>;
    V sums[kVectors];
    for (V& sum : sums) sum = V(0);
    for (int64_t k = axis_.starts[i]; k < axis_.starts[i + 1]; ++k) {
      const T* const line = block + axis_.sources[k] * inner;
      for (int v = 0; v < kVectors; ++v)
        sums[v] = sums[v] + V::load(line + v * V::kLanes) * weights_[k];
    }
    for (int v = 0; v < kVectors; ++v) sums[v].store(out + v * V::kLanes);
  }

  // Unsigned, so that the sums of a degenerate filter wrap.
  HWY_INLINE void mix_bytes(T* out, const T* block, int64_t i, int64_t inner, int64_t count) const {
    uint32_t sums[kByteRun];
    std::fill_n(sums, count, (1U << axis_.shift) / 2);
    for (int64_t k = axis_.starts[i]; k < axis_.starts[i + 1]; ++k) {
      const T* const line = block + axis_.sources[k] * inner;
      const auto weight = static_cast<uint32_t>(weights_[k]);
      for (int64_t j = 0; j < count; ++j) sums[j] += weight * line[j];
    }
    const int shift = axis_.shift;
    for (int64_t j = 0; j < count; ++j) {
      out[j] = static_cast<T>(std::clamp(static_cast<int32_t>(sums[j]) >> shift, 0, 255));
    }
  }

  HWY_INLINE void mix_line(T* out, const T* block, int64_t i, int64_t inner) const {
    int64_t j = 0;
    if constexpr (std::is_floating_point_v<T>) {
      using V = Vec<T>;
      for (; j + 4 * V::kLanes <= inner; j += 4 * V::kLanes)
        mix_vectors<4>(out + j, block + j, i, inner);
      for (; j + V::kLanes <= inner; j += V::kLanes) mix_vectors<1>(out + j, block + j, i, inner);
      if (j == inner) return;
      V sum(0);
      for (int64_t k = axis_.starts[i]; k < axis_.starts[i + 1]; ++k) {
        sum = sum + V::load(block + axis_.sources[k] * inner + j, inner - j) * weights_[k];
      }
      sum.store(out + j, inner - j);
    } else {
      for (; j + kByteRun <= inner; j += kByteRun)
        mix_bytes(out + j, block + j, i, inner, kByteRun);
      if (j < inner) mix_bytes(out + j, block + j, i, inner, inner - j);
    }
  }

  static constexpr int64_t kByteRun = 64;

  const AxisMap& axis_;
  std::vector<std::conditional_t<std::is_floating_point_v<T>, T, int32_t>> weights_;
};

template <class T>
void mix_as(T* out, const T* input, const Resampling& resampling) {
  struct Pass {
    Mixer<T> mixer;
    int64_t outer;
    int64_t inner;
  };
  std::array<int64_t, 3> sizes{};
  for (size_t d = 0; d < 3; ++d) sizes[d] = resampling.axes[d].size;
  const auto product = [&](size_t begin, size_t end) {
    int64_t count = 1;
    for (size_t d = begin; d < end; ++d) count *= sizes[d];
    return count;
  };
  const int64_t plane = product(0, 3) * resampling.inner;
  int64_t largest = 1;  // Of the planes between two passes.
  std::vector<Pass> passes;
  for (size_t step = 0; step < 3; ++step) {
    const size_t d = resampling.depth_first ? step : 2 - step;
    if (resampling.axes[d].is_identity()) continue;
    if (!passes.empty()) largest = std::max(largest, product(0, 3) * resampling.inner);
    passes.push_back(
        {Mixer<T>(resampling.axes[d]), product(0, d), product(d + 1, 3) * resampling.inner});
    sizes[d] = resampling.axes[d].out_size;
  }
  const int64_t out_plane = product(0, 3) * resampling.inner;
  if (passes.empty()) {
    std::copy_n(input, resampling.outer * plane, out);
    return;
  }
  if (passes.size() == 1) {
    return passes[0].mixer.run(out, input, resampling.outer * passes[0].outer, passes[0].inner);
  }

  // A few planes go through all the passes while they are in the cache.
  const int64_t group = std::clamp<int64_t>(8192 / largest, 1, resampling.outer);
  const auto run_planes = [&](int64_t first, int64_t last) {
    const Scratch<T> between(static_cast<int64_t>(passes.size() - 1) * group * largest);
    for (; first < last; first += group) {
      const int64_t count = std::min(group, last - first);
      const T* from = input + first * plane;
      T* to = between.data();
      for (const Pass& pass : passes) {
        if (&pass == &passes.back()) to = out + first * out_plane;
        pass.mixer.run(to, from, count * pass.outer, pass.inner);
        from = to;
        if (&pass != &passes.back()) to += group * largest;
      }
    }
  };
  // With too few planes to share out evenly, each pass uses the threads itself.
  if (resampling.outer < 4 * get_num_threads()) return run_planes(0, resampling.outer);
  parallel_for(0, resampling.outer, grain_for(2 * (plane + out_plane)), run_planes);
}

void mix(void* out, const void* input, const Resampling& resampling) {
  const auto as = [&]<class T>(TypeTag<T> /*type*/) {
    mix_as(static_cast<T*>(out), static_cast<const T*>(input), resampling);
  };
  resampling.dtype == kUInt8 ? as(TypeTag<uint8_t>{})
                             : dispatch_float("resample", resampling.dtype, as);
}

// Calls `visit(patch offset, image offset, count)` for each row of patches at each position of the
// kernel, cut to the elements inside the image. Those lie `x.stride` apart there.
template <class Visit>
HWY_INLINE void for_each_patch_row(const Patches& layout, const Visit& visit) {
  const PatchAxis& y = layout.y;
  const PatchAxis& x = layout.x;
  for (int64_t ky = 0; ky < y.kernel; ++ky) {
    const int64_t top = ky * y.dilation - y.padding;
    const Inside rows(top, y.stride, y.patches, y.size);
    for (int64_t kx = 0; kx < x.kernel; ++kx) {
      const int64_t left = kx * x.dilation - x.padding;
      const Inside columns(left, x.stride, x.patches, x.size);
      for (int64_t row = rows.begin; row < rows.end && columns.begin < columns.end; ++row) {
        visit(((ky * x.kernel + kx) * y.patches + row) * x.patches + columns.begin,
              (top + row * y.stride) * x.size + left + columns.begin * x.stride,
              columns.end - columns.begin);
      }
    }
  }
}

template <bool kFolds, class T>
void move_patches_as(T* out, const T* input, const Patches& layout) {
  const int64_t image = layout.y.size * layout.x.size;
  const int64_t patches = layout.y.kernel * layout.x.kernel * layout.y.patches * layout.x.patches;
  const int64_t out_plane = kFolds ? image : patches;
  const int64_t stride = layout.x.stride;
  const bool needs_zeros = kFolds || layout.y.padding > 0 || layout.x.padding > 0;
  parallel_for(
      0, layout.planes, grain_for(image + patches), [&](int64_t first, int64_t last) HWY_ATTR {
        for (int64_t plane = first; plane < last; ++plane) {
          T* const to = out + plane * out_plane;
          const T* const from = input + plane * (kFolds ? patches : image);
          if (needs_zeros) std::fill_n(to, out_plane, T{0});
          for_each_patch_row(layout, [&](int64_t patch, int64_t pixel, int64_t count) HWY_ATTR {
            using V = Vec<T>;
            for (int64_t i = 0; stride == 1 && i < count; i += V::kLanes) {
              const int64_t lanes = std::min(V::kLanes, count - i);
              if constexpr (kFolds) {
                (V::load(to + pixel + i, lanes) + V::load(from + patch + i, lanes))
                    .store(to + pixel + i, lanes);
              } else {
                V::load(from + pixel + i, lanes).store(to + patch + i, lanes);
              }
            }
            for (int64_t i = 0; stride != 1 && i < count; ++i) {
              if constexpr (kFolds) {
                to[pixel + i * stride] += from[patch + i];
              } else {
                to[patch + i] = from[pixel + i * stride];
              }
            }
          });
        }
      });
}

template <bool kFolds>
void move_patches(void* out, const void* input, const Patches& layout) {
  dispatch_float("fold", layout.dtype, [&]<class T>(TypeTag<T> /*type*/) {
    move_patches_as<kFolds>(static_cast<T*>(out), static_cast<const T*>(input), layout);
  });
}

constexpr ResampleKernels kKernels = {pick, mix, move_patches<false>, move_patches<true>};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const ResampleKernels* resample_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
