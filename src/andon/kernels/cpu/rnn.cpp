// Steps a recurrent layer through time. Threads divide the sequences or the units, never a sum, so
// the division does not show in the result.
#include "andon/kernels/rnn.h"

#include <vector>

#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/rnn_cells.h"
#include "andon/kernels/cpu/rnn_weights.h"

namespace andon::cpu {
namespace {

// Multiply-adds that repay handing them to another thread.
constexpr int64_t kWorkPerThread = 1 << 18;
// Weights up to this size stay in a core's second-level cache from step to step.
constexpr int64_t kCachedBytes = 512 << 10;
// With fewer units or sequences than these, a tile spends its time loading.
constexpr int64_t kSliceUnits = 32;
constexpr int64_t kBandSequences = 4;

struct Step {
  /// Its first row in the matrices over time.
  int64_t row = 0;
  int64_t sequences = 0;
  /// The same for the step that follows in the layer's direction; no sequences after the last.
  int64_t next_row = 0;
  int64_t next_sequences = 0;
};

/// Part of a step, for some sequences and one slice of the units. It may read all that earlier
/// stages have computed for those sequences.
using Stage = FunctionRef<void(const Step& step, Interval sequences, int64_t slice)>;

/// The steps of a layer, and their division among threads. Bands of sequences are independent, so
/// with those alone no thread waits for another. Slices must meet after every stage, but each reads
/// only its part of the weights, and they serve for a single sequence too.
class Schedule {
 public:
  explicit Schedule(const Recurrence& layer) : batch_(layer.batch_sizes[0]) {
    for (const int64_t sequences : layer.batch_sizes) {
      steps_.push_back({rows_, sequences});
      rows_ += sequences;
    }
    if (layer.reverse) std::reverse(steps_.begin(), steps_.end());
    for (size_t i = 1; i < steps_.size(); ++i) {
      steps_[i - 1].next_row = steps_[i].row;
      steps_[i - 1].next_sequences = steps_[i].sequences;
    }
    divide(layer);
  }

  const std::vector<Step>& steps() const { return steps_; }
  int64_t batch() const { return batch_; }

  template <class T>
  StepWeights<T> prepare(Matrix<T> matrix, int64_t depth, int64_t gates, int64_t units) const {
    return {matrix, depth, gates, units, slices_, steps_.size() <= 2 && batch_ <= kFewRows};
  }

  void run(bool backward, ArrayRef<Stage> stages) const {
    const auto step_at = [&](size_t i) -> const Step& {
      return steps_[backward ? steps_.size() - 1 - i : i];
    };
    if (slices_ > 1) {
      for (size_t i = 0; i < steps_.size(); ++i) {
        for (const Stage& stage : stages) run_together(step_at(i), stage);
      }
      return;
    }
    parallel_for(0, bands_, 1, [&](int64_t first, int64_t last) {
      const Interval band = {band_edge(first), band_edge(last)};
      for (size_t i = 0; i < steps_.size(); ++i) {
        const Interval sequences = {band.first, std::min(band.last, step_at(i).sequences)};
        if (sequences.size() <= 0) continue;
        for (const Stage& stage : stages) stage(step_at(i), sequences, 0);
      }
    });
  }

 private:
  void divide(const Recurrence& layer) {
    const int64_t gate_units = gate_count(layer.cell) * layer.hidden;
    const auto threads_for = [&](int64_t rows) {
      // A gate's function costs about as much as 32 multiply-adds.
      const double work = static_cast<double>(rows) * static_cast<double>(gate_units) *
                          static_cast<double>(layer.width + 32) / kWorkPerThread;
      return static_cast<int64_t>(std::clamp<double>(work, 1, get_num_threads()));
    };
    // Loading the weights costs as much as two more rows.
    const int64_t together = threads_for(batch_ + 2);
    const int64_t bytes = gate_units * layer.width * (layer.dtype == kFloat32 ? 4 : 8);
    if (bytes > kCachedBytes || batch_ < kBandSequences * together) {
      for (int64_t count = 2; count <= std::min(together, layer.hidden / kSliceUnits); ++count) {
        const int64_t bands = std::min(together / count, ceil_div(batch_, kBandSequences));
        if (count * bands < slices_ * bands_) continue;
        slices_ = count;
        bands_ = bands;
      }
    }
    if (slices_ == 1) bands_ = std::min(batch_, threads_for(rows_));
  }

  // The first sequence of a band. Bands have equally many rows, though sequences differ in length.
  int64_t band_edge(int64_t band) const {
    Interval range = {0, batch_};
    while (range.size() > 0) {
      const int64_t middle = range.first + range.size() / 2;
      int64_t rows = 0;
      for (const Step& step : steps_) rows += std::min(middle, step.sequences);
      range = rows * bands_ < rows_ * band ? Interval{middle + 1, range.last}
                                           : Interval{range.first, middle};
    }
    return range.first;
  }

  void run_together(const Step& step, const Stage& stage) const {
    parallel_for(0, slices_ * bands_, 1, [&](int64_t first, int64_t last) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t band = task % bands_;
        stage(step, {step.sequences * band / bands_, step.sequences * (band + 1) / bands_},
              task / bands_);
      }
    });
  }

  std::vector<Step> steps_;
  int64_t batch_;
  int64_t rows_ = 0;
  int64_t slices_ = 1;
  int64_t bands_ = 1;
};

/// A contiguous matrix, which may be absent.
template <class T>
struct Rows {
  template <class Pointee>
  Rows(Pointee* start, int64_t stride) : data(static_cast<T*>(start)), stride(stride) {}

  T* at(int64_t row, int64_t column = 0) const {
    return data != nullptr ? data + row * stride + column : nullptr;
  }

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

  const StepWeights<T> w_hh = schedule.prepare(layer.w_hh.transposed(), layer.width,
                                               gate_count(problem.cell), layer.hidden);
  const auto advance = [&](const Step& step, Interval sequences, int64_t slice) {
    const int64_t row = step.row + sequences.first;
    w_hh.multiply(slice, is_gru ? staged.at(sequences.first) : layer.gates.at(row),
                  layer.previous.at(row), sequences.size(), /*accumulate=*/!is_gru, b_hh);
    const Interval units = w_hh.units_of(slice);
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      T* const spare = staged.at(i, units.first);
      layer.cell.forward({layer.run(step.row + i, units), spare,
                          layer.projects() ? spare : output.at(step.row + i, units.first),
                          layer.projects() ? spare : h.after(step, i, units.first),
                          c.after(step, i, units.first)});
    }
  };
  if (!layer.projects()) return schedule.run(/*backward=*/false, {Stage(advance)});

  const StepWeights<T> w_hr =
      schedule.prepare(layer.w_hr.transposed(), layer.hidden, 1, layer.width);
  const auto project = [&](const Step& step, Interval sequences, int64_t slice) {
    w_hr.multiply(slice, output.at(step.row + sequences.first), staged.at(sequences.first),
                  sequences.size(), /*accumulate=*/false);
    const Interval units = w_hr.units_of(slice);
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      std::copy_n(output.at(step.row + i, units.first), units.size(),
                  h.after(step, i, units.first));
    }
  };
  schedule.run(/*backward=*/false, {Stage(advance), Stage(project)});
}

template <class T>
void backward_as(const Recurrence& problem, const RnnGradients& gradients) {
  const Layer<T> layer(problem);
  const Schedule schedule(problem);
  const Rows<const T> output(gradients.output, layer.width);
  const Rows<T> h(gradients.h, layer.width);
  const Rows<T> c(gradients.c, layer.hidden);
  const Rows<T> input_product(gradients.input_product, layer.gates.stride);
  const Rows<T> state_product(gradients.state_product, layer.gates.stride);
  const Rows<T> projected(gradients.projected, layer.width);
  const Rows<T> unprojected(gradients.unprojected, layer.hidden);

  const auto through_gates = [&](const Step& step, int64_t i, Interval units, const T* grad_output,
                                 T* grad_h) {
    const int64_t row = step.row + i;
    layer.cell.backward({layer.run(row, units), grad_output, grad_h, c.at(i, units.first),
                         input_product.at(row, units.first), state_product.at(row, units.first),
                         unprojected.at(row, units.first)});
  };
  const StepWeights<T> w_hh = schedule.prepare(layer.w_hh, layer.gates.stride, 1, layer.width);
  const auto carry_back = [&](const Step& step, Interval sequences, int64_t slice) {
    w_hh.multiply(slice, h.at(sequences.first), state_product.at(step.row + sequences.first),
                  sequences.size(), /*accumulate=*/problem.cell == RnnCell::Gru);
  };
  if (!layer.projects()) {
    const auto retreat = [&](const Step& step, Interval sequences, int64_t slice) {
      const Interval units = w_hh.units_of(slice);
      for (int64_t i = sequences.first; i < sequences.last; ++i) {
        through_gates(step, i, units, output.at(step.row + i, units.first), h.at(i, units.first));
      }
    };
    return schedule.run(/*backward=*/true, {Stage(retreat), Stage(carry_back)});
  }

  const auto add_output = [&](const Step& step, Interval sequences, int64_t slice) {
    const Interval units = w_hh.units_of(slice);
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      const T* const carried = h.at(i);
      const T* const given = output.at(step.row + i);
      T* const sum = projected.at(step.row + i);
      for (int64_t j = units.first; j < units.last; ++j) {
        sum[j] = given != nullptr ? carried[j] + given[j] : carried[j];
      }
    }
  };
  const StepWeights<T> w_hr = schedule.prepare(layer.w_hr, layer.width, 1, layer.hidden);
  const auto retreat = [&](const Step& step, Interval sequences, int64_t slice) {
    // Each gradient lies for a moment where the cell will put the value that it belongs to.
    const int64_t row = step.row + sequences.first;
    w_hr.multiply(slice, unprojected.at(row), projected.at(row), sequences.size(),
                  /*accumulate=*/false);
    const Interval units = w_hr.units_of(slice);
    for (int64_t i = sequences.first; i < sequences.last; ++i) {
      through_gates(step, i, units, nullptr, unprojected.at(step.row + i, units.first));
    }
  };
  schedule.run(/*backward=*/true, {Stage(add_output), Stage(retreat), Stage(carry_back)});
}

void forward(const Recurrence& layer, const void* b_hh, const RnnResults& results) {
  if (layer.dtype == kFloat32) return forward_as(layer, static_cast<const float*>(b_hh), results);
  forward_as(layer, static_cast<const double*>(b_hh), results);
}

void backward(const Recurrence& layer, const RnnGradients& gradients) {
  if (layer.dtype == kFloat32) return backward_as<float>(layer, gradients);
  backward_as<double>(layer, gradients);
}

}  // namespace

const RnnKernels* rnn_kernels() {
  static constexpr RnnKernels kKernels = {forward, backward};
  return &kKernels;
}

}  // namespace andon::cpu
