#include "andon/ops/conv_volume.h"

#include <algorithm>

#include "andon/core/function_ref.h"
#include "andon/core/make_tensor.h"
#include "andon/generated/conv.h"
#include "andon/generated/join.h"
#include "andon/kernels/inside.h"

namespace andon {
namespace {

// Enough to repay packing the filters again for each piece. Fixed, because a weight's gradient is
// summed piece by piece.
constexpr int64_t kPieceElements = int64_t{1} << 21;

// Slice `i` of a result reads the slices `start + i * step` of the source, one for each start.
struct Reads {
  Shape starts;
  int64_t step;
};

Reads forward_reads(int64_t kernel, const VolumeSteps& steps) {
  Reads reads{{}, steps.stride[0]};
  for (int64_t tap = 0; tap < kernel; ++tap) {
    reads.starts.push_back(tap * steps.dilation[0] - steps.padding[0]);
  }
  return reads;
}

// What `count` slices from `first` on read, as images with the channels of every tap.
Tensor stacked(const Tensor& source, const Reads& reads, int64_t first, int64_t count,
               ScalarType dtype) {
  const auto taps = static_cast<int64_t>(reads.starts.size());
  const Tensor stack = allocate(
      "convolution", {source.size(0), count, source.size(1), taps, source.size(3), source.size(4)},
      dtype, source.device());
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t start = reads.starts[tap] + first * reads.step;
    const auto [begin, end] = Inside(start, reads.step, count, source.size(2));
    const Tensor slices = stack.select(3, tap);
    slices.slice(1, 0, begin).zero_();
    slices.slice(1, end, count).zero_();
    if (begin == end) continue;
    const Tensor read =
        source.slice(2, start + begin * reads.step, start + (end - 1) * reads.step + 1, reads.step);
    slices.slice(1, begin, end).copy_(read.transpose(1, 2));
  }
  return stack.flatten(2, 3).flatten(0, 1);
}

// Cuts `result` into pieces: several samples, or some slices of one. `visit` gets each with its
// slices before its channels, and the images that it reads.
void for_each_piece(const Tensor& result, const Tensor& source, const Reads& reads,
                    ScalarType dtype,
                    FunctionRef<void(const Tensor& piece, const Tensor& images)> visit) {
  const auto slice_of = [](const Tensor& t) { return t.size(1) * t.size(3) * t.size(4); };
  const int64_t wanted = std::max<int64_t>(
      1, std::min(kPieceElements / slice_of(source) / static_cast<int64_t>(reads.starts.size()),
                  kPieceElements / slice_of(result)));
  const int64_t depth = result.size(2);
  const int64_t samples = std::max<int64_t>(1, wanted / depth);
  for (int64_t sample = 0; sample < result.size(0); sample += samples) {
    const auto own = [&](const Tensor& batch) { return batch.slice(0, sample, sample + samples); };
    for (int64_t first = 0; first < depth; first += wanted) {
      const int64_t count = std::min(wanted, depth - first);
      visit(own(result).narrow(2, first, count).transpose(1, 2),
            stacked(own(source), reads, first, count, dtype));
    }
  }
}

void convolve_pieces(const Tensor& out, const Tensor& input, const Reads& reads,
                     const Tensor& filters, const Tensor& bias, const VolumeSteps& steps,
                     bool transposed, IntArrayRef output_padding) {
  for_each_piece(out, input, reads, out.dtype(), [&](const Tensor& piece, const Tensor& images) {
    piece.copy_(convolution(images, filters, bias, steps.stride.slice(1), steps.padding.slice(1),
                            steps.dilation.slice(1), transposed, output_padding, steps.groups)
                    .view(piece.sizes()));
  });
}

}  // namespace

void convolve_volume(const Tensor& out, const Tensor& input, const Tensor& weight,
                     const Tensor& bias, const VolumeSteps& steps) {
  convolve_pieces(out, input, forward_reads(weight.size(2), steps),
                  weight.contiguous().flatten(1, 2), bias, steps, false, {0});
}

// Slices a stride apart are reached by the same taps, so each such phase is a layer of its own.
void convolve_volume_transposed(const Tensor& out, const Tensor& input, const Tensor& weight,
                                const Tensor& bias, const VolumeSteps& steps,
                                IntArrayRef output_padding) {
  const int64_t stride = steps.stride[0];
  for (int64_t phase = 0; phase < std::min(stride, out.size(2)); ++phase) {
    Reads reads{{}, 1};
    std::vector<Tensor> taps;
    for (int64_t tap = 0; tap < weight.size(2); ++tap) {
      const int64_t distance = phase + steps.padding[0] - tap * steps.dilation[0];
      if (distance % stride != 0) continue;
      reads.starts.push_back(distance / stride);
      taps.push_back(weight.select(2, tap));
    }
    const Tensor slices = out.slice(2, phase, out.size(2), stride);
    if (!taps.empty()) {
      convolve_pieces(slices, input, reads, stack(taps, 1).flatten(0, 1), bias, steps, true,
                      output_padding.slice(1));
    } else if (bias.defined()) {
      slices.copy_(bias.reshape({-1, 1, 1, 1}));
    } else {
      slices.zero_();
    }
  }
}

void volume_weight_grad(const Tensor& out, const Tensor& grad_output, const Tensor& input,
                        const VolumeSteps& steps) {
  const Tensor sums = out.zero_().flatten(1, 2);
  for_each_piece(grad_output, input, forward_reads(out.size(2), steps), out.dtype(),
                 [&](const Tensor& piece, const Tensor& images) {
                   sums.add_(_convolution_weight_grad(piece.to(out.dtype()).flatten(0, 1), images,
                                                      sums.sizes(), steps.stride.slice(1),
                                                      steps.padding.slice(1),
                                                      steps.dilation.slice(1), steps.groups));
                 });
}

}  // namespace andon
