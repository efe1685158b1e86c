// The gates of recurrent cells, for a run of adjacent units of one sequence at one step. Only these
// are compiled per instruction set; the loops over time are ordinary C++.
#pragma once

#include "andon/core/dispatch.h"
#include "andon/kernels/rnn.h"

namespace andon::cpu {

/// The members are those of `Recurrence`. Here and below, each points at the run's first unit.
template <class T>
struct CellRun {
  int64_t units;
  /// From a unit's value in one gate to its value in the next.
  int64_t hidden;
  T* gates;
  const T* previous;
  T* memory;
};

template <class T>
struct CellForward : CellRun<T> {
  /// A GRU's product with `w_hh`. Other cells find it added to `gates`.
  const T* state_product;
  /// Both receive the new `h`.
  T* output;
  T* next_h;
  T* next_c;
};

/// The further members are gradients, except the last.
template <class T>
struct CellBackward : CellRun<T> {
  /// May be null.
  const T* output;
  /// A GRU leaves here the part of the earlier state's gradient that passes by `w_hh`.
  T* h;
  T* c;
  /// Of the products with `w_ih` and with `w_hh`. They are one, except in a GRU.
  T* input_product;
  T* state_product;
  /// Unless it is null, receives the `h` that `w_hr` projected.
  T* unprojected;
};

template <class T>
struct CellKernels {
  void (*forward)(const CellForward<T>& run);
  void (*backward)(const CellBackward<T>& run);
};

CellKernels<float> cell_kernels(RnnCell cell, TypeTag<float> type);
CellKernels<double> cell_kernels(RnnCell cell, TypeTag<double> type);

}  // namespace andon::cpu
