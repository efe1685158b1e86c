// Steps a recurrent layer through time. Threads divide the sequences or the units, never a sum, so
// the division does not show in the result.
#include "andon/kernels/rnn.h"

#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/rnn_cells.h"
#include "andon/kernels/cpu/rnn_schedule.h"

namespace andon::cpu {
namespace {

/// A matrix with contiguous rows. It may be absent.
template <class T>
struct Rows {
  template <class Pointee>
  Rows(Pointee* start, int64_t stride) : data(static_cast<T*>(start)), stride(stride) {}

  T* at(int64_t row, int64_t column = 0) const {
    return data != nullptr ? data + row * stride + column : nullptr;
  }

  Matrix<std::remove_const_t<T>> from(int64_t row) const { return {at(row), stride, 1}; }

  T* data;
  int64_t stride;
};

/// What both passes need of a `Recurrence`.
template <class T>
struct Layer {
  explicit Layer(const Recurrence& layer)
      : cell(cell_kernels(layer.cell, TypeTag<T>{})),
        hidden(layer.hidden),
        width(layer.width),
        w_hh{static_cast<const T*>(layer.w_hh), width, 1},
        w_hr{static_cast<const T*>(layer.w_hr), hidden, 1},
        gates(layer.gates, gate_count(layer.cell) * hidden),
        previous(layer.previous, width),
        memory(layer.memory, hidden) {}

  bool projects() const { return w_hr.data != nullptr; }
  CellRun<T> run(int64_t row, Interval units) const {
    return {units.size(), hidden, gates.at(row, units.first),
            projects() ? nullptr : previous.at(row, units.first), memory.at(row, units.first)};
  }

  CellKernels<T> cell;
  int64_t hidden;
  int64_t width;
  Matrix<T> w_hh;
  Matrix<T> w_hr;
  Rows<T> gates;
  Rows<T> previous;
  Rows<T> memory;
};

/// A state's way through time: from `ends` to each sequence's first step, and back after its last.
template <class T>
struct State {
  State(const Schedule& schedule, Rows<T> over_time, void* first_and_last)
      : over_time(over_time), ends(first_and_last, over_time.stride) {
    int64_t begun = 0;
    for (const Step& step : schedule.steps()) {
      if (ends.data == nullptr || step.sequences <= begun) continue;
      std::copy(ends.at(begun), ends.at(step.sequences), over_time.at(step.row + begun));
      begun = step.sequences;
    }
  }

  T* after(const Step& step, int64_t sequence, int64_t column) const {
    return sequence < step.next_sequences ? over_time.at(step.next_row + sequence, column)
                                          : ends.at(sequence, column);
  }

  Rows<T> over_time;
  Rows<T> ends;
};

template <class T>
void forward_as(const Recurrence& problem, const T* b_hh, const RnnResults& results) {
  const Layer<T> layer(problem);
  const Schedule schedule(problem);
  const State<T> h(schedule, layer.previous, results.h);
  const State<T> c(schedule, layer.memory, results.c);
  const Rows<T> output(results.output, layer.width);
  // A GRU's product with `w_hh`, or what an LSTM is about to project.
  const Scratch<T> scratch(schedule.batch() * layer.gates.stride);
  const bool is_gru = problem.cell == RnnCell::Gru;
  const Rows<T> staged(scratch.data(), layer.projects() ? layer.hidden : layer.gates.stride);

  const StepWeights<T> w_hh(schedule.slicing(), layer.w_hh.transposed(), layer.width,
                            gate_count(problem.cell), layer.hidden);
  const auto advance = [&](const Step& step, Interval sequences, int64_t slice) {
    const int64_t row = step.row + sequences.first;
    w_hh.multiply(slice, is_gru ? staged.at(sequences.first) : layer.gates.at(row),
                  layer.previous.from(row), sequences.size(), /*accumulate=*/!is_gru, b_hh);
    const Interval units = w_hh.units_of(slice);
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      T* const spare = staged.at(i, units.first);
      layer.cell.forward({layer.run(step.row + i, units), spare,
                          layer.projects() ? spare : output.at(step.row + i, units.first),
                          layer.projects() ? spare : h.after(step, i, units.first),
                          c.after(step, i, units.first)});
    }
  };
  if (!layer.projects())
    return schedule.run(schedule.steps(), /*backward=*/false, {Stage(advance)});

  const StepWeights<T> w_hr(schedule.slicing(), layer.w_hr.transposed(), layer.hidden, 1,
                            layer.width);
  const auto project = [&](const Step& step, Interval sequences, int64_t slice) {
    w_hr.multiply(slice, output.at(step.row + sequences.first), staged.from(sequences.first),
                  sequences.size(), /*accumulate=*/false);
    const Interval units = w_hr.units_of(slice);
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      std::copy_n(output.at(step.row + i, units.first), units.size(),
                  h.after(step, i, units.first));
    }
  };
  schedule.run(schedule.steps(), /*backward=*/false, {Stage(advance), Stage(project)});
}

/// Scratch space with a row for each row of a stretch of steps.
template <class T>
struct StretchRows {
  StretchRows(const Schedule& schedule, int64_t stride)
      : memory(std::min(schedule.rows(), std::max(kChain, schedule.batch())) * stride),
        rows(stride > 0 ? memory.data() : nullptr, stride) {}

  /// Leaves room to read a vector beyond `columns`. An odd number of cache lines, because the
  /// elements of a column would otherwise compete for a few sets of the cache.
  static int64_t padded(int64_t columns) {
    constexpr int64_t kLine = 64 / sizeof(T);
    return ((ceil_div(columns, kLine) + 1) | 1) * kLine;
  }

  Scratch<T> memory;
  Rows<T> rows;
};

/// Goes back through time by stretches of about one chain of rows, and adds each to the gradients
/// of the weights while it is in the cache. So the gates' gradients never exist for all steps.
template <class T>
class BackwardPass {
 public:
  BackwardPass(const Recurrence& problem, const RnnInput& input, const RnnGradients& gradients)
      : layer_(problem),
        schedule_(problem),
        is_gru_(problem.cell == RnnCell::Gru),
        input_(input.input, input.features),
        grad_output_(gradients.output, layer_.width),
        grad_h_(gradients.h, layer_.width),
        grad_c_(gradients.c, layer_.hidden),
        grad_input_(gradients.input, input.features),
        input_sums_{gradients.w_ih, gradients.b_ih, input.features},
        state_sums_{gradients.w_hh, gradients.b_hh, layer_.width},
        projection_sums_{gradients.w_hr, nullptr, layer_.hidden} {
    w_hh_.emplace(schedule_.slicing(), layer_.w_hh, gate_units(), 1, layer_.width);
    if (layer_.projects())
      w_hr_.emplace(schedule_.slicing(), layer_.w_hr, layer_.width, 1, layer_.hidden);
    if (grad_input_.data != nullptr) {
      const Matrix<T> w_ih{static_cast<const T*>(input.w_ih), input.features, 1};
      w_ih_.emplace(schedule_.slicing(), w_ih, gate_units(), 1, input.features);
    }
  }

  void run() {
    const ArrayRef<Step> steps = schedule_.steps();
    for (size_t end = steps.size(), begin = 0; end > 0; end = begin) {
      begin = end - 1;
      int64_t rows = steps[begin].sequences;
      while (begin > 0 && rows + steps[begin - 1].sequences <= kChain) {
        rows += steps[--begin].sequences;
      }
      first_row_ = std::min(steps[begin].row, steps[end - 1].row);
      step_back(steps.slice(begin, end - begin));
      if (w_ih_) to_input(rows);
      to_weights(rows, /*is_first=*/end == steps.size());
    }
  }

 private:
  int64_t gate_units() const { return layer_.gates.stride; }
  const Rows<T>& state_product() const { return (is_gru_ ? gru_product_ : input_product_).rows; }

  void step_back(ArrayRef<Step> steps) const {
    const auto output = [this](const auto&... part) { add_output(part...); };
    const auto gates = [this](const auto&... part) { through_gates(part...); };
    const auto state = [this](const Step& step, Interval sequences, int64_t slice) {
      w_hh_->multiply(slice, grad_h_.at(sequences.first),
                      state_product().from(step.row - first_row_ + sequences.first),
                      sequences.size(), /*accumulate=*/is_gru_);
    };
    const std::array stages = {Stage(output), Stage(gates), Stage(state)};
    schedule_.run(steps, /*backward=*/true, ArrayRef<Stage>(stages).slice(w_hr_ ? 0 : 1));
  }

  // Only a projection needs this sum beforehand; otherwise the cells form it.
  void add_output(const Step& step, Interval sequences, int64_t slice) const {
    const Interval units = w_hh_->units_of(slice);
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      const T* const carried = grad_h_.at(i);
      const T* const given = grad_output_.at(step.row + i);
      T* const sum = projected_.rows.at(step.row - first_row_ + i);
      for (int64_t j = units.first; j < units.last; ++j) {
        sum[j] = given != nullptr ? carried[j] + given[j] : carried[j];
      }
    }
  }

  void through_gates(const Step& step, Interval sequences, int64_t slice) const {
    const int64_t row = step.row - first_row_;
    if (w_hr_) {
      // Each gradient lies for a moment where the cell will put the value that it belongs to.
      w_hr_->multiply(slice, unprojected_.rows.at(row + sequences.first),
                      projected_.rows.from(row + sequences.first), sequences.size(),
                      /*accumulate=*/false);
    }
    const Interval units = (w_hr_ ? w_hr_ : w_hh_)->units_of(slice);
    const int64_t unit = units.first;
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      T* const unprojected = unprojected_.rows.at(row + i, unit);
      layer_.cell.backward(
          {layer_.run(step.row + i, units), w_hr_ ? nullptr : grad_output_.at(step.row + i, unit),
           w_hr_ ? unprojected : grad_h_.at(i, unit), grad_c_.at(i, unit),
           input_product_.rows.at(row + i, unit), state_product().at(row + i, unit), unprojected});
    }
  }

  void to_input(int64_t rows) const {
    schedule_.run(rows, [&](Interval part, int64_t slice) {
      w_ih_->multiply(slice, grad_input_.at(first_row_ + part.first),
                      input_product_.rows.from(part.first), part.size(), /*accumulate=*/false);
    });
  }

  void to_weights(int64_t rows, bool is_first) const {
    const int64_t parts = schedule_.threads_for(rows + 8);
    parallel_for(0, parts, 1, [&](int64_t first, int64_t last) {
      const auto share = [&](int64_t size) {
        return Interval{size * first / parts, size * last / parts};
      };
      input_sums_.add(share(gate_units()), input_product_.rows.from(0), input_.from(first_row_),
                      rows, is_first);
      state_sums_.add(share(gate_units()), state_product().from(0),
                      layer_.previous.from(first_row_), rows, is_first);
      projection_sums_.add(share(layer_.width), projected_.rows.from(0), unprojected_.rows.from(0),
                           rows, is_first);
    });
  }

  using Stretch = StretchRows<T>;

  Layer<T> layer_;
  Schedule schedule_;
  bool is_gru_;
  Rows<const T> input_;
  Rows<const T> grad_output_;
  Rows<T> grad_h_;
  Rows<T> grad_c_;
  Rows<T> grad_input_;
  WeightSums<T> input_sums_;
  WeightSums<T> state_sums_;
  WeightSums<T> projection_sums_;
  std::optional<StepWeights<T>> w_ih_;
  std::optional<StepWeights<T>> w_hh_;
  std::optional<StepWeights<T>> w_hr_;

  // Where the present stretch starts in the matrices over time.
  int64_t first_row_ = 0;
  // The gradients of its products with `w_ih`, `w_hh` and `w_hr`, and the last one's other factor.
  Stretch input_product_{schedule_, Stretch::padded(gate_units())};
  Stretch gru_product_{schedule_, is_gru_ ? Stretch::padded(gate_units()) : 0};
  Stretch projected_{schedule_, layer_.projects() ? Stretch::padded(layer_.width) : 0};
  Stretch unprojected_{schedule_, layer_.projects() ? layer_.hidden : 0};
};

void forward(const Recurrence& layer, const void* b_hh, const RnnResults& results) {
  if (layer.dtype == kFloat32) return forward_as(layer, static_cast<const float*>(b_hh), results);
  forward_as(layer, static_cast<const double*>(b_hh), results);
}

void backward(const Recurrence& layer, const RnnInput& input, const RnnGradients& gradients) {
  if (layer.dtype == kFloat32) return BackwardPass<float>(layer, input, gradients).run();
  BackwardPass<double>(layer, input, gradients).run();
}

}  // namespace

const RnnKernels* rnn_kernels() {
  static constexpr RnnKernels kKernels = {forward, backward};
  return &kKernels;
}

}  // namespace andon::cpu
