#include "andon/optim/schedule_formulas.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "andon/ops/scalar_math.h"

namespace andon::optim::formulas {
namespace {

constexpr double kPi = std::numbers::pi;

void check_positive(const char* scheduler, const char* name, double value) {
  ANDON_CHECK_VALUE(value > 0, "{}: {} must be above 0, got {}", scheduler, name, value);
}

}  // namespace

double step(const Position& at, double step_size, double gamma) {
  if (at.epoch == 0) return at.form == Form::Closed ? at.base_rate : at.rate;
  check_positive("StepLR", "step_size", step_size);
  if (at.form == Form::Closed)
    return at.base_rate * scalar_pow(gamma, std::floor(at.epoch / step_size));
  return std::fmod(at.epoch, step_size) == 0 ? at.rate * gamma : at.rate;
}

double multi_step(const Position& at, const std::map<double, double>& milestones, double gamma) {
  const bool is_closed = at.form == Form::Closed;
  double count = 0;
  for (const auto& [epoch, repeats] : milestones) {
    if (is_closed ? epoch <= at.epoch : epoch == at.epoch) count += repeats;
  }
  return (is_closed ? at.base_rate : at.rate) * scalar_pow(gamma, count);
}

double constant(const Position& at, double factor, double total_iters) {
  ANDON_CHECK_VALUE(factor >= 0 && factor <= 1, "ConstantLR: factor must be in [0, 1], got {}",
                    factor);
  if (at.form == Form::Closed) return at.base_rate * (at.epoch < total_iters ? factor : 1);
  if (at.epoch == 0) return at.rate * factor;
  if (at.epoch != total_iters) return at.rate;
  // A factor of 0 cannot be divided out again.
  return factor == 0 ? at.base_rate : at.rate * (1 / factor);
}

double linear(const Position& at, double start_factor, double end_factor, double total_iters) {
  ANDON_CHECK_VALUE(
      start_factor > 0 && start_factor <= 1 && end_factor >= 0 && end_factor <= 1,
      "LinearLR: start_factor must be in (0, 1] and end_factor in [0, 1], got {} and {}",
      start_factor, end_factor);
  const double rise = end_factor - start_factor;
  if (at.form == Form::Closed) {
    check_positive("LinearLR", "total_iters", total_iters);
    return at.base_rate * (start_factor + rise * std::min(total_iters, at.epoch) / total_iters);
  }
  if (at.epoch == 0) return at.rate * start_factor;
  if (at.form == Form::Initial || at.epoch > total_iters) return at.rate;
  return at.rate * (1 + rise / (total_iters * start_factor + (at.epoch - 1) * rise));
}

double exponential(const Position& at, double gamma) {
  if (at.form == Form::Closed) return at.base_rate * scalar_pow(gamma, at.epoch);
  return at.form == Form::Initial ? at.rate : at.rate * gamma;
}

double polynomial(const Position& at, double total_iters, double power) {
  if (at.form == Form::Initial || (at.form == Form::Chained && at.epoch > total_iters))
    return at.rate;
  check_positive("PolynomialLR", "total_iters", total_iters);
  const auto left_at = [&](double epoch) { return 1 - std::min(epoch, total_iters) / total_iters; };
  if (at.form == Form::Closed) return at.base_rate * scalar_pow(left_at(at.epoch), power);
  return at.rate * scalar_pow(left_at(at.epoch) / left_at(at.epoch - 1), power);
}

double cosine(const Position& at, double period, double lowest) {
  if (at.form == Form::Initial) return at.rate;
  ANDON_CHECK_VALUE(period != 0, "CosineAnnealingLR: T_max must not be 0");
  const auto height_at = [&](double epoch) { return 1 + scalar_cos(kPi * epoch / period); };
  if (at.form == Form::Closed) return lowest + (at.base_rate - lowest) * height_at(at.epoch) / 2;
  const double before = height_at(at.epoch - 1);
  // No ratio leads out of the bottom of the curve.
  if (before == 0) return at.rate + (at.base_rate - lowest) * height_at(at.epoch) / 2;
  return height_at(at.epoch) / before * (at.rate - lowest) + lowest;
}

Period next_in_period(Period now, double growth) {
  const auto [elapsed, length] = now;
  if (elapsed + 1 < length) return {elapsed + 1, length};
  return {std::fmod(elapsed + 1, length), length * growth};
}

Period period_at(double epoch, double first_length, double growth) {
  ANDON_CHECK_VALUE(
      first_length >= 1 && (growth == 1 || growth >= 2),
      "CosineAnnealingWarmRestarts: T_0 and T_mult must be positive integers, got {} and {}",
      first_length, growth);
  ANDON_CHECK_VALUE(epoch >= 0 && std::isfinite(epoch),
                    "CosineAnnealingWarmRestarts: the epoch must be finite and at least 0, got {}",
                    epoch);
  if (growth == 1) return {std::fmod(epoch, first_length), first_length};
  // Counted, since a logarithm can round a restart into the period before it.
  double start = 0;
  double length = first_length;
  while (epoch >= start + length) {
    start += length;
    length *= growth;
  }
  return {epoch - start, length};
}

double anneal(double start, double end, double fraction, bool is_cosine) {
  if (is_cosine) return end + (start - end) / 2 * (scalar_cos(kPi * fraction) + 1);
  return (end - start) * fraction + start;
}

double settle(double rate, double target, double step, double steps, bool is_cosine) {
  if (step >= steps) return target;
  if (step < 1) return rate;
  const auto left_at = [&](double at) { return anneal(1, 0, at / steps, is_cosine); };
  return target + (rate - target) * (left_at(step) / left_at(step - 1));
}

std::pair<double, double> cycle_shape(double steps_up, double steps_down) {
  ANDON_CHECK_VALUE(
      steps_up > 0 && steps_down >= 0,
      "CyclicLR: step_size_up must be above 0 and step_size_down at least 0, got {} and {}",
      steps_up, steps_down);
  return {steps_up + steps_down, steps_up / (steps_up + steps_down)};
}

std::pair<int64_t, double> cycle_at(double epoch, double length, double rising_share) {
  const double cycles = 1 + epoch / length;
  ANDON_CHECK_VALUE(std::abs(cycles) < 0x1p62, "CyclicLR: cannot count cycles of {} steps up to {}",
                    length, epoch);
  const double passed = cycles - std::floor(cycles);
  return {static_cast<int64_t>(std::floor(cycles)),
          passed <= rising_share ? passed / rising_share : (passed - 1) / (rising_share - 1)};
}

double cycle_amplitude(std::string_view mode, double gamma, double at) {
  if (mode == "triangular") return 1;
  if (mode == "triangular2") return scalar_pow(2, 1 - at);
  ANDON_CHECK_VALUE(mode == "exp_range",
                    "CyclicLR: mode must be 'triangular', 'triangular2' or 'exp_range', got '{}'",
                    mode);
  return scalar_pow(gamma, at);
}

double cycle_value(double rest, double peak, double height, double amplitude) {
  return rest + (peak - rest) * height * amplitude;
}

std::pair<double, double> one_cycle_rates(double peak, double divisor, double final_divisor) {
  check_positive("OneCycleLR", "div_factor", divisor);
  check_positive("OneCycleLR", "final_div_factor", final_divisor);
  return {peak / divisor, peak / divisor / final_divisor};
}

std::vector<double> one_cycle_ends(double total_steps, double rising_share, bool three_phase) {
  check_positive("OneCycleLR", "total_steps", total_steps);
  ANDON_CHECK_VALUE(rising_share >= 0 && rising_share <= 1,
                    "OneCycleLR: pct_start must be in [0, 1], got {}", rising_share);
  const double peak = rising_share * total_steps - 1;
  if (three_phase) return {peak, 2 * peak, total_steps - 1};
  return {peak, total_steps - 1};
}

std::pair<size_t, double> one_cycle_at(double epoch, double total_steps,
                                       const std::vector<double>& ends) {
  ANDON_CHECK_VALUE(epoch <= total_steps, "OneCycleLR: stepped {} times, but total_steps is {}",
                    epoch, total_steps);
  ANDON_CHECK_VALUE(!ends.empty(), "OneCycleLR: the schedule has no phases");
  size_t phase = 0;
  while (phase + 1 < ends.size() && epoch > ends[phase]) ++phase;
  const double start = phase == 0 ? 0 : ends[phase - 1];
  return {phase, ends[phase] == start ? 1 : (epoch - start) / (ends[phase] - start)};
}

bool has_improved(double metric, double best, bool maximize, bool is_relative, double threshold) {
  const double margin = maximize ? threshold : -threshold;
  const double bar = is_relative ? best * (1 + margin) : best + margin;
  return maximize ? metric > bar : metric < bar;
}

std::tuple<double, double, bool> count_epoch(bool improved, double bad_epochs, double cooldown_left,
                                             double patience, double cooldown) {
  const bool is_cooling = cooldown_left > 0;
  bad_epochs = improved || is_cooling ? 0 : bad_epochs + 1;
  if (bad_epochs > patience) return {0, cooldown, true};
  return {bad_epochs, is_cooling ? cooldown_left - 1 : cooldown_left, false};
}

double reduced_rate(double rate, double factor, double lowest, double least_change) {
  const double reduced = std::max(rate * factor, lowest);
  return rate - reduced > least_change ? reduced : rate;
}

}  // namespace andon::optim::formulas
