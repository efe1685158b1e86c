// Learning-rate schedulers. They set the same rates as Python's, and load each other's state.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "andon/optim/optimizer.h"
#include "andon/optim/schedule_formulas.h"

namespace andon::optim {

/// The base of your own schedulers. The optimizer must outlive it.
class ANDON_API LRScheduler {
 public:
  LRScheduler(Optimizer& optimizer) : optimizer_(optimizer) {}
  virtual ~LRScheduler();

  /// Moves on by one epoch. Call it after the optimizer's step.
  void step();
  /// The current rate of each parameter group.
  std::vector<double> get_last_lr() const { return get_current_lrs(); }

 protected:
  /// The next rate of each parameter group.
  virtual std::vector<double> get_lrs() = 0;
  std::vector<double> get_current_lrs() const;
  void set_lrs(const std::vector<double>& rates);
  Optimizer& optimizer() const { return optimizer_; }

  /// How many steps came before the one that `get_lrs` is called for.
  unsigned step_count_ = 0;

 private:
  Optimizer& optimizer_;
};

/// What andon's schedulers share. Building one sets the rates of epoch 0.
class ANDON_API Schedule : public LRScheduler {
 public:
  /// The layout of Python's `state_dict`. The rates themselves are in the optimizer's.
  serialize::Dict state_dict() const;
  /// Restores settings and progress, or throws and changes nothing.
  void load_state_dict(const Value& state_dict);

 protected:
  Schedule(Optimizer& optimizer, serialize::Dict settings);

  /// The rate of one group. It may set the group's momentum too.
  virtual double rate(const formulas::Position& at, size_t group) = 0;
  /// Called once an epoch, before `rate`.
  virtual void advance() {}
  /// Ends a constructor.
  void start();
  double setting(const char* name) const;
  double setting(const char* name, size_t group) const;

  /// Settings and progress, under the names of Python's attributes.
  serialize::Dict state_;

 private:
  friend class SequentialLR;

  std::vector<double> get_lrs() override;
  std::vector<double> rates_at(int64_t epoch, formulas::Form form);
};

/// The initial rate times `factor(epoch)`.
class ANDON_API LambdaLR final : public Schedule {
 public:
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor);

 private:
  double rate(const formulas::Position& at, size_t group) override;

  std::function<double(int64_t)> factor_;
};

/// Multiplies the rate by `gamma` every `step_size` epochs.
class ANDON_API StepLR : public Schedule {
 public:
  StepLR(Optimizer& optimizer, int64_t step_size, double gamma = 0.1);

 private:
  double rate(const formulas::Position& at, size_t group) final;
};

/// Multiplies the rate by `gamma` at each of `milestones`.
class ANDON_API MultiStepLR final : public Schedule {
 public:
  MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma = 0.1);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

/// Scales the rate by `factor` for the first `total_iters` epochs.
class ANDON_API ConstantLR final : public Schedule {
 public:
  explicit ConstantLR(Optimizer& optimizer, double factor = 1.0 / 3, int64_t total_iters = 5);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

/// Scales the rate by a factor that goes from `start_factor` to `end_factor` in a line.
class ANDON_API LinearLR final : public Schedule {
 public:
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    int64_t total_iters = 5);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

/// Multiplies the rate by `gamma` every epoch.
class ANDON_API ExponentialLR final : public Schedule {
 public:
  ExponentialLR(Optimizer& optimizer, double gamma);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

/// Scales the rate by the share of `total_iters` that is left, raised to `power`.
class ANDON_API PolynomialLR final : public Schedule {
 public:
  explicit PolynomialLR(Optimizer& optimizer, int64_t total_iters = 5, double power = 1);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

/// Follows a cosine down to `eta_min`, which it reaches after `T_max` epochs.
class ANDON_API CosineAnnealingLR final : public Schedule {
 public:
  CosineAnnealingLR(Optimizer& optimizer, int64_t T_max, double eta_min = 0);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

/// Follows a cosine down to `eta_min` over `T_0` epochs, then again for `T_mult` times as long.
class ANDON_API CosineAnnealingWarmRestarts final : public Schedule {
 public:
  CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t T_0, int64_t T_mult = 1,
                              double eta_min = 0);

 private:
  void advance() override;
  double rate(const formulas::Position& at, size_t group) override;
};

struct CyclicLROptions {
  CyclicLROptions(double base_lr, double max_lr) : base_lr_(base_lr), max_lr_(max_lr) {}

  ANDON_ARG(double, base_lr);
  ANDON_ARG(double, max_lr);
  ANDON_ARG(int64_t, step_size_up) = 2000;
  ANDON_ARG(std::optional<int64_t>, step_size_down);
  /// The amplitude stays ("triangular"), halves each cycle ("triangular2") or shrinks by `gamma`
  /// each step ("exp_range").
  ANDON_ARG(std::string, mode) = "triangular";
  ANDON_ARG(double, gamma) = 1;
  ANDON_ARG(bool, cycle_momentum) = true;
  ANDON_ARG(double, base_momentum) = 0.8;
  ANDON_ARG(double, max_momentum) = 0.9;
};

/// Moves the rate from `base_lr` to `max_lr` and back, again and again. Step it every batch.
class ANDON_API CyclicLR final : public Schedule {
 public:
  CyclicLR(Optimizer& optimizer, const CyclicLROptions& options);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

struct OneCycleLROptions {
  OneCycleLROptions(double max_lr, int64_t total_steps)
      : max_lr_(max_lr), total_steps_(total_steps) {}

  ANDON_ARG(double, max_lr);
  ANDON_ARG(int64_t, total_steps);
  ANDON_ARG(double, pct_start) = 0.3;
  /// "cos" or "linear".
  ANDON_ARG(std::string, anneal_strategy) = "cos";
  ANDON_ARG(bool, cycle_momentum) = true;
  ANDON_ARG(double, base_momentum) = 0.85;
  ANDON_ARG(double, max_momentum) = 0.95;
  ANDON_ARG(double, div_factor) = 25;
  ANDON_ARG(double, final_div_factor) = 1e4;
  ANDON_ARG(bool, three_phase) = false;
};

/// Rises from `max_lr / div_factor` to `max_lr`, then falls far below. Step it every batch.
class ANDON_API OneCycleLR final : public Schedule {
 public:
  OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options);

 private:
  double rate(const formulas::Position& at, size_t group) override;
};

/// Steps one of `schedules`, which must outlive it. At each of `milestones` the next starts its
/// epoch 0: `SequentialLR both(optimizer, {warmup, decay}, {100})`.
class ANDON_API SequentialLR final : public LRScheduler {
 public:
  SequentialLR(Optimizer& optimizer, std::vector<std::reference_wrapper<Schedule>> schedules,
               std::vector<int64_t> milestones);

  serialize::Dict state_dict() const;
  void load_state_dict(const Value& state_dict);

 private:
  std::vector<double> get_lrs() override;
  Schedule& current() const;

  std::vector<std::reference_wrapper<Schedule>> schedules_;
  std::vector<int64_t> milestones_;
  int64_t epoch_ = 0;
};

/// Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs.
class ANDON_API ReduceLROnPlateauScheduler {
 public:
  enum SchedulerMode { min, max };
  enum ThresholdMode { rel, abs };

  /// `min_lr` is empty, or has one rate for all groups or one for each. `verbose` prints each cut.
  ReduceLROnPlateauScheduler(Optimizer& optimizer, SchedulerMode mode = min, double factor = 0.1,
                             int patience = 10, double threshold = 1e-4,
                             ThresholdMode threshold_mode = rel, int cooldown = 0,
                             const std::vector<float>& min_lr = {}, double eps = 1e-8,
                             bool verbose = false);

  /// Counts an epoch that ended with this value.
  void step(double metric);
  serialize::Dict state_dict() const;
  void load_state_dict(const Value& state_dict);

 private:
  Optimizer& optimizer_;
  serialize::Dict state_;
  bool verbose_;
};

}  // namespace andon::optim
