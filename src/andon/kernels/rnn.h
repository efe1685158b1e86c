// The loops over time of recurrent layers. What does not depend on the step before, such as the
// products with the input and the gradients of the weights, is left to the caller.
#pragma once

#include <cstdint>

#include "andon/core/array_ref.h"
#include "andon/core/dtype.h"

namespace andon {

enum class RnnCell : uint8_t { Tanh, Relu, Gru, Lstm };

constexpr int64_t gate_count(RnnCell cell) {
  return cell == RnnCell::Lstm ? 4 : cell == RnnCell::Gru ? 3 : 1;
}

/// One direction of one layer, in float32 or float64. Every matrix is contiguous and not empty.
/// Those over time have a row per step and sequence, in the order of a packed sequence.
struct Recurrence {
  RnnCell cell;
  ScalarType dtype;
  bool reverse;
  /// How many sequences reach each step: positive, and never growing.
  IntArrayRef batch_sizes;
  int64_t hidden;
  /// The size of the state `h`, which is `hidden` unless `w_hr` projects it.
  int64_t width;
  const void* w_hh;
  /// May be null.
  const void* w_hr;

  // The forward pass fills these, and the backward pass reads them.

  /// The value of each gate. On entry to the forward pass, what the input and the biases add to it.
  void* gates;
  /// The `h` that each step starts from.
  void* previous;
  /// For an LSTM, the `c` that each step starts from. For a GRU, what its reset gate scales.
  void* memory;
};

struct RnnResults {
  void* output;
  /// A row per sequence: the first state on entry, the last on return. Only an LSTM has `c`.
  void* h;
  void* c;
};

struct RnnGradients {
  /// Given, or null for zeros.
  const void* output;
  /// Of the last state on entry, of the first on return.
  void* h;
  void* c;
  /// Of the products with `w_ih` and with `w_hh`. They are one matrix, except in a GRU.
  void* input_product;
  void* state_product;
  /// With `w_hr`: the gradient of the product with it, and that product's other factor.
  void* projected;
  void* unprojected;
};

struct RnnKernels {
  /// Only a GRU takes `b_hh`, which may be null; other cells have it in `gates` already.
  void (*forward)(const Recurrence& layer, const void* b_hh, const RnnResults& results);
  void (*backward)(const Recurrence& layer, const RnnGradients& gradients);
};

}  // namespace andon
