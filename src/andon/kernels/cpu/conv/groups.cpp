// Splits a convolution into its groups and picks the algorithm, from the layer's shape alone.
#include "andon/core/shape.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/conv/passes.h"

namespace andon::cpu {
namespace {

enum class Computes : uint8_t { Forward, Transposed, WeightGrad };

template <class T>
Images<T> as_images(const Strided& tensor) {
  const IntArrayRef sizes = tensor.sizes;
  const int64_t pixels = sizes[2] * sizes[3];
  const bool planar = is_contiguous(sizes, tensor.strides);
  return {.data = tensor.as<T>(),
          .batch = sizes[0],
          .channels = sizes[1],
          .height = sizes[2],
          .width = sizes[3],
          .batch_stride = sizes[1] * pixels,
          .channel_stride = planar ? pixels : 1,
          .pixel_stride = planar ? 1 : sizes[1]};
}

template <class T>
void run_group(Computes computes, const ConvPass<T>& pass) {
  const bool weight_grad = computes == Computes::WeightGrad;
  // Whoever asks for float64 wants its precision, so only float32 takes the shortcut.
  if constexpr (std::is_same_v<T, float>) {
    if (weight_grad ? try_weight_grad_by_winograd(pass) : try_convolve_by_winograd(pass)) return;
  }
  weight_grad ? weight_grad_directly(pass) : convolve_directly(pass);
}

template <class T>
void run_groups(const TileKernels<T>& tiles, Computes computes, const Strided& out,
                const Strided& source, const Strided& weight, const T* bias,
                const ConvSteps& steps) {
  const int64_t sources = source.sizes[1] / steps.groups;
  const int64_t outs = out.sizes[1] / steps.groups;
  const int64_t taps = weight.sizes[2] * weight.sizes[3];
  const bool transposed = computes == Computes::Transposed;
  const ConvPass<T> whole = {.tiles = tiles,
                             .out = as_images<T>(out),
                             .source = as_images<T>(source),
                             .filters = {.data = weight.as<T>(),
                                         .height = weight.sizes[2],
                                         .width = weight.sizes[3],
                                         .source_stride = transposed ? outs * taps : taps,
                                         .out_stride = transposed ? taps : sources * taps},
                             .bias = bias,
                             .y = steps.y,
                             .x = steps.x,
                             .transposed = transposed,
                             .depthwise = steps.groups > 1 && sources == 1 && outs == 1};
  if (whole.depthwise) return run_group(computes, whole);
  for (int64_t group = 0; group < steps.groups; ++group) {
    ConvPass<T> pass = whole;
    pass.out = whole.out.only_channels(group * outs, outs);
    pass.source = whole.source.only_channels(group * sources, sources);
    pass.filters.data += group * outs * sources * taps;
    if (bias != nullptr) pass.bias += group * outs;
    run_group(computes, pass);
  }
}

template <Computes kComputes>
void convolve(const Strided& out, const Strided& source, const Strided& weight, const Strided& bias,
              const ConvSteps& steps) {
  with_tile_kernels(out.dtype, [&]<class T>(const TileKernels<T>& tiles) {
    run_groups(tiles, kComputes, out, source, weight, bias.as<const T>(), steps);
  });
}

void weight_grad(const Strided& out, const Strided& grad_output, const Strided& input,
                 const ConvSteps& steps) {
  convolve<Computes::WeightGrad>(grad_output, input, out, {}, steps);
}

}  // namespace

const ConvKernels* conv_kernels() {
  static constexpr ConvKernels kKernels = {convolve<Computes::Forward>,
                                           convolve<Computes::Transposed>, weight_grad};
  return &kKernels;
}

}  // namespace andon::cpu
