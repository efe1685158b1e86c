#include "andon/kernels/cpu/rnn_cells.h"

#include "andon/kernels/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/rnn_cells.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

// One vector's worth of a run.
template <class T>
struct Units {
  HWY_INLINE explicit Units(const CellRun<T>& run) : left(run.units), hidden(run.hidden) {}

  HWY_INLINE bool exist() const { return left > 0; }
  HWY_INLINE void advance() {
    offset += Vec<T>::kLanes;
    left -= Vec<T>::kLanes;
  }
  HWY_INLINE Vec<T> load(const T* row, int64_t gate = 0) const {
    const T* const source = row + gate * hidden + offset;
    return left >= Vec<T>::kLanes ? Vec<T>::load(source) : Vec<T>::load(source, left);
  }
  HWY_INLINE void store(Vec<T> value, T* row, int64_t gate = 0) const {
    T* const target = row + gate * hidden + offset;
    left >= Vec<T>::kLanes ? value.store(target) : value.store(target, left);
  }

  int64_t offset = 0;
  int64_t left;
  int64_t hidden;
};

// The slopes, from the functions' values.
template <class T>
HWY_INLINE Vec<T> sigmoid_slope(Vec<T> value) {
  return (1 - value) * value;
}
template <class T>
HWY_INLINE Vec<T> tanh_slope(Vec<T> value) {
  return fma(-value, value, Vec<T>(1));
}

// The state feeds both the next step and the layer's output.
template <class T>
HWY_INLINE Vec<T> state_gradient(const CellBackward<T>& run, const Units<T>& at) {
  return run.output != nullptr ? at.load(run.h) + at.load(run.output) : at.load(run.h);
}

template <class T, bool kRelu>
void plain_forward(const CellForward<T>& run) {
  using V = Vec<T>;
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V sum = at.load(run.gates);
    const V h = kRelu ? select(sum <= 0, V(0), sum) : tanh(sum);
    at.store(h, run.gates);
    at.store(h, run.output);
    at.store(h, run.next_h);
  }
}

template <class T, bool kRelu>
void plain_backward(const CellBackward<T>& run) {
  using V = Vec<T>;
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V h = at.load(run.gates);
    const V grad = state_gradient(run, at);
    at.store(kRelu ? select(h <= 0, V(0), grad) : grad * tanh_slope(h), run.input_product);
  }
}

// The order of the gates is that of the weights' rows.
enum GruGate : uint8_t { kReset, kUpdate, kNew };
enum LstmGate : uint8_t { kInput, kForget, kCandidate, kOutput };

// Each cell makes two passes. One alone is a chain of dependent instructions so long that the
// processor cannot overlap it with the next vector's.
template <class T>
void gru_forward(const CellForward<T>& run) {
  using V = Vec<T>;
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V reset = at.load(run.gates, kReset) + at.load(run.state_product, kReset);
    const V update = at.load(run.gates, kUpdate) + at.load(run.state_product, kUpdate);
    at.store(sigmoid(reset), run.gates, kReset);
    at.store(sigmoid(update), run.gates, kUpdate);
  }
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V recalled = at.load(run.state_product, kNew);
    const V fresh = tanh(fma(at.load(run.gates, kReset), recalled, at.load(run.gates, kNew)));
    const V h = fma(at.load(run.gates, kUpdate), at.load(run.previous) - fresh, fresh);
    at.store(recalled, run.memory);
    at.store(fresh, run.gates, kNew);
    at.store(h, run.output);
    at.store(h, run.next_h);
  }
}

template <class T>
void gru_backward(const CellBackward<T>& run) {
  using V = Vec<T>;
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V reset = at.load(run.gates, kReset);
    const V update = at.load(run.gates, kUpdate);
    const V fresh = at.load(run.gates, kNew);
    const V grad = state_gradient(run, at);
    const V grad_fresh = grad * (1 - update) * tanh_slope(fresh);
    const V grad_reset = grad_fresh * at.load(run.memory) * sigmoid_slope(reset);
    const V grad_update = grad * (at.load(run.previous) - fresh) * sigmoid_slope(update);
    at.store(grad_reset, run.input_product, kReset);
    at.store(grad_update, run.input_product, kUpdate);
    at.store(grad_fresh, run.input_product, kNew);
    at.store(grad_reset, run.state_product, kReset);
    at.store(grad_update, run.state_product, kUpdate);
    at.store(grad_fresh * reset, run.state_product, kNew);
    at.store(grad * update, run.h);
  }
}

template <class T>
void lstm_forward(const CellForward<T>& run) {
  using V = Vec<T>;
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V input = sigmoid(at.load(run.gates, kInput));
    const V forget = sigmoid(at.load(run.gates, kForget));
    const V candidate = tanh(at.load(run.gates, kCandidate));
    at.store(fma(forget, at.load(run.memory), input * candidate), run.next_c);
    at.store(input, run.gates, kInput);
    at.store(forget, run.gates, kForget);
    at.store(candidate, run.gates, kCandidate);
  }
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V output = sigmoid(at.load(run.gates, kOutput));
    const V h = output * tanh(at.load(run.next_c));
    at.store(output, run.gates, kOutput);
    at.store(h, run.output);
    at.store(h, run.next_h);
  }
}

template <class T>
void lstm_backward(const CellBackward<T>& run) {
  using V = Vec<T>;
  for (Units<T> at(run); at.exist(); at.advance()) {
    const V input = at.load(run.gates, kInput);
    const V forget = at.load(run.gates, kForget);
    const V candidate = at.load(run.gates, kCandidate);
    const V output = at.load(run.gates, kOutput);
    const V old_c = at.load(run.memory);
    // Computed again rather than kept, which saves a seventh of the layer's memory.
    const V squashed = tanh(fma(forget, old_c, input * candidate));
    const V grad = state_gradient(run, at);
    const V grad_c = fma(grad * output, tanh_slope(squashed), at.load(run.c));
    at.store(grad_c * candidate * sigmoid_slope(input), run.input_product, kInput);
    at.store(grad_c * old_c * sigmoid_slope(forget), run.input_product, kForget);
    at.store(grad_c * input * tanh_slope(candidate), run.input_product, kCandidate);
    at.store(grad * squashed * sigmoid_slope(output), run.input_product, kOutput);
    at.store(grad_c * forget, run.c);
    if (run.unprojected != nullptr) at.store(output * squashed, run.unprojected);
  }
}

// In the order of `RnnCell`.
template <class T>
constexpr CellKernels<T> kKernels[] = {{plain_forward<T, false>, plain_backward<T, false>},
                                       {plain_forward<T, true>, plain_backward<T, true>},
                                       {gru_forward<T>, gru_backward<T>},
                                       {lstm_forward<T>, lstm_backward<T>}};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

CellKernels<float> cell_kernels(RnnCell cell, TypeTag<float> /*type*/) {
  return ANDON_CPU_SELECT(kKernels<float>)[static_cast<int>(cell)];
}

CellKernels<double> cell_kernels(RnnCell cell, TypeTag<double> /*type*/) {
  return ANDON_CPU_SELECT(kKernels<double>)[static_cast<int>(cell)];
}

}  // namespace andon::cpu
#endif
