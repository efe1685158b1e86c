// The loops over time of recurrent layers.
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

/// What the caller multiplied to start `gates`, with `features` columns each.
struct RnnInput {
  const void* input;
  const void* w_ih;
  int64_t features;
};

struct RnnGradients {
  /// Given, or null for zeros.
  const void* output;
  /// Of the last state on entry, of the first on return.
  void* h;
  void* c;
  /// Each is written unless it is null.
  void* input;
  void* w_ih;
  void* w_hh;
  void* b_ih;
  void* b_hh;
  void* w_hr;
};

struct RnnKernels {
  /// Only a GRU takes `b_hh`, which may be null; other cells have it in `gates` already.
  void (*forward)(const Recurrence& layer, const void* b_hh, const RnnResults& results);
  void (*backward)(const Recurrence& layer, const RnnInput& input, const RnnGradients& gradients);
};

}  // namespace andon
