#pragma once

#include <array>
#include <tuple>

#include "andon/core/tensor.h"

namespace andon {

/// The arguments of `_rnn_layer`.
struct RnnLayer {
  Tensor input, h0, c0, w_ih, w_hh, b_ih, b_hh, w_hr;
  IntArrayRef batch_sizes;
  int64_t cell;
  bool reverse;
};

/// Its last three results, which kernels/rnn.h describes.
struct RnnTrace {
  Tensor gates, previous, memory;
};

using RnnLayerGradients =
    std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor>;

/// `grads` are those of the output, `h_n` and `c_n`. The results follow the tensors of `layer`.
RnnLayerGradients rnn_layer_backward(TensorList grads, const RnnLayer& layer, const RnnTrace& trace,
                                     std::array<bool, 8> wanted);

}  // namespace andon
