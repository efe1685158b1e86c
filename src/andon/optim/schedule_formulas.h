// The arithmetic of the learning-rate schedules, for the schedulers of both languages. Epochs are
// doubles because Python's may be fractions.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "andon/core/platform/export.h"

namespace andon::optim::formulas {

enum class Form : uint8_t {
  /// A scheduler is being built, perhaps in mid-run.
  Initial,
  /// One epoch on from the current rate, so that other schedulers may change it too.
  Chained,
  /// From the base rate and the epoch alone.
  Closed,
};

/// Where one parameter group stands.
struct Position {
  Form form;
  double epoch;
  double rate;
  double base_rate;
};

// Each gives the rate at `at.epoch`.

ANDON_API double step(const Position& at, double step_size, double gamma);
/// `milestones` tells how often each epoch is listed.
ANDON_API double multi_step(const Position& at, const std::map<double, double>& milestones,
                            double gamma);
ANDON_API double constant(const Position& at, double factor, double total_iters);
ANDON_API double linear(const Position& at, double start_factor, double end_factor,
                        double total_iters);
ANDON_API double exponential(const Position& at, double gamma);
ANDON_API double polynomial(const Position& at, double total_iters, double power);
ANDON_API double cosine(const Position& at, double period, double lowest);

/// How far a schedule with restarts is into its period, and the length of that.
using Period = std::pair<double, double>;
ANDON_API Period next_in_period(Period now, double growth);
ANDON_API Period period_at(double epoch, double first_length, double growth);

/// From `start` to `end` as `fraction` goes from 0 to 1, on a half cosine or a line.
ANDON_API double anneal(double start, double end, double fraction, bool is_cosine);

/// Moves `rate` on to step `step` of an annealing that reaches `target` after `steps`.
ANDON_API double settle(double rate, double target, double step, double steps, bool is_cosine);

/// The length of a cycle, and the share of it that rises.
ANDON_API std::pair<double, double> cycle_shape(double steps_up, double steps_down);
/// The number of the cycle, from 1, and the height within it, from 0 to 1.
ANDON_API std::pair<int64_t, double> cycle_at(double epoch, double length, double rising_share);
/// The amplitude of a named mode, at a cycle's number or, for "exp_range", at an epoch.
ANDON_API double cycle_amplitude(std::string_view mode, double gamma, double at);
ANDON_API double cycle_value(double rest, double peak, double height, double amplitude);

/// The first and the last rate of a single cycle.
ANDON_API std::pair<double, double> one_cycle_rates(double peak, double divisor,
                                                    double final_divisor);
/// The last step of each phase.
ANDON_API std::vector<double> one_cycle_ends(double total_steps, double rising_share,
                                             bool three_phase);
/// The phase that holds `epoch`, and the fraction of it that has passed.
ANDON_API std::pair<size_t, double> one_cycle_at(double epoch, double total_steps,
                                                 const std::vector<double>& ends);

ANDON_API bool has_improved(double metric, double best, bool maximize, bool is_relative,
                            double threshold);
/// Counts an epoch. Gives the bad epochs in a row, the cooldown left, and whether to reduce now.
ANDON_API std::tuple<double, double, bool> count_epoch(bool improved, double bad_epochs,
                                                       double cooldown_left, double patience,
                                                       double cooldown);
ANDON_API double reduced_rate(double rate, double factor, double lowest, double least_change);

}  // namespace andon::optim::formulas
