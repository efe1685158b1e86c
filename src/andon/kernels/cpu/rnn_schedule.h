// The order of a recurrent layer's steps, and their division among threads.
#pragma once

#include <vector>

#include "andon/kernels/cpu/rnn_weights.h"
#include "andon/kernels/rnn.h"

namespace andon::cpu {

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

/// Bands of sequences are independent, so with those alone no thread waits for another. Slices of
/// the units must meet after every stage, but each reads only its part of the weights, and they
/// serve for a single sequence too.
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
  int64_t rows() const { return rows_; }
  Slicing slicing() const { return {slices_, steps_.size() <= 2 && rows_ <= kFewRows}; }

  /// Runs the stages of some adjacent steps.
  void run(ArrayRef<Step> steps, bool backward, ArrayRef<Stage> stages) const {
    const auto step_at = [&](size_t i) -> const Step& {
      return steps[backward ? steps.size() - 1 - i : i];
    };
    if (slices_ > 1) {
      for (size_t i = 0; i < steps.size(); ++i) {
        for (const Stage& stage : stages) {
          divide_rows(step_at(i).sequences, bands_, [&](Interval sequences, int64_t slice) {
            stage(step_at(i), sequences, slice);
          });
        }
      }
      return;
    }
    parallel_for(0, bands_, 1, [&](int64_t first, int64_t last) {
      const Interval band = {band_edge(steps, first), band_edge(steps, last)};
      for (size_t i = 0; i < steps.size(); ++i) {
        const Interval sequences = {band.first, std::min(band.last, step_at(i).sequences)};
        if (sequences.size() <= 0) continue;
        for (const Stage& stage : stages) stage(step_at(i), sequences, 0);
      }
    });
  }

  /// Runs `body` for every slice of so many independent rows.
  void run(int64_t rows, FunctionRef<void(Interval rows, int64_t slice)> body) const {
    divide_rows(rows, std::max<int64_t>(1, threads_for(rows) / slices_), body);
  }

  /// How many threads the work of so many rows repays.
  int64_t threads_for(int64_t rows) const {
    return static_cast<int64_t>(std::clamp<double>(
        static_cast<double>(rows) * work_per_row_ / kWorkPerThread, 1, get_num_threads()));
  }

 private:
  // Multiply-adds that repay handing them to another thread.
  static constexpr int64_t kWorkPerThread = 1 << 18;
  // Every thread can stream weights of this size from the shared cache as fast as it multiplies,
  // which costs less than passing cache lines between slices at every step.
  static constexpr int64_t kCachedBytes = 4 << 20;
  // With fewer units or sequences than these, a tile spends its time loading.
  static constexpr int64_t kSliceUnits = 32;
  static constexpr int64_t kBandSequences = 4;

  void divide(const Recurrence& layer) {
    const int64_t gate_units = gate_count(layer.cell) * layer.hidden;
    // A gate's function costs about as much as 32 multiply-adds.
    work_per_row_ = static_cast<double>(gate_units) * static_cast<double>(layer.width + 32);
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
  int64_t band_edge(ArrayRef<Step> steps, int64_t band) const {
    const auto rows_before = [&](int64_t sequence) {
      int64_t rows = 0;
      for (const Step& step : steps) rows += std::min(sequence, step.sequences);
      return rows;
    };
    const int64_t wanted = rows_before(batch_) * band / bands_;
    Interval range = {0, batch_};
    while (range.size() > 0) {
      const int64_t middle = range.first + range.size() / 2;
      range = rows_before(middle) < wanted ? Interval{middle + 1, range.last}
                                           : Interval{range.first, middle};
    }
    return range.first;
  }

  void divide_rows(int64_t rows, int64_t bands, FunctionRef<void(Interval, int64_t)> body) const {
    parallel_for(0, slices_ * bands, 1, [&](int64_t first, int64_t last) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t band = task % bands;
        body({rows * band / bands, rows * (band + 1) / bands}, task / bands);
      }
    });
  }

  std::vector<Step> steps_;
  int64_t batch_;
  int64_t rows_ = 0;
  double work_per_row_ = 0;
  int64_t slices_ = 1;
  int64_t bands_ = 1;
};

}  // namespace andon::cpu
