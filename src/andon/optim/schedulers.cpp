#include "andon/optim/schedulers.h"

#include <algorithm>
#include <array>
#include <iostream>
#include <limits>

#include "andon/optim/settings.h"

namespace andon::optim {
namespace {

using formulas::Form;
using formulas::Position;
using serialize::Dict;
using serialize::List;

std::vector<double> rates_of(const Optimizer& optimizer) {
  std::vector<double> rates;
  for (const auto& group : optimizer.param_groups()) rates.push_back(group.options().get_lr());
  return rates;
}

// Counters are integers in Python's state.
Value whole(double count) { return Scalar(count).toLong(); }

Dict with_rates(Dict state, const Optimizer& optimizer) {
  const std::vector<double> rates = rates_of(optimizer);
  state.set("_last_lr", List(rates.begin(), rates.end()));
  return state;
}

List for_each_group(const Optimizer& optimizer, const Value& value) {
  List values(optimizer.param_groups().size(), value);
  return values;
}

// `own` with the values of `saved`, each of which must be of the kind that it replaces.
Dict restored(const Dict& own, const Value& saved) {
  const auto is_number = [](const Value& value) {
    return value.kind() == Value::Kind::Int || value.kind() == Value::Kind::Float ||
           value.is_tensor();
  };
  Dict state;
  for (const auto& [key, old] : own) {
    const Value& value = saved.at(key);
    ANDON_CHECK_TYPE(value.kind() == old.kind() || (is_number(value) && is_number(old)) ||
                         key == "default_min_lr" || old.is_none(),
                     "load_state_dict: {} must be {}, got {}", key, old.kind(), value.kind());
    ANDON_CHECK_VALUE(!old.is_sequence() || value.as_list().size() == old.as_list().size(),
                      "load_state_dict: {} must hold {} values, got {}", key, old.as_list().size(),
                      value.as_list().size());
    state.set(key, value);
  }
  return state;
}

// The options are reached by name, so that this serves any optimizer that can be saved.
void set_momentum(OptimizerParamGroup& group, double momentum) {
  Dict settings = group.options().to_dict();
  if (const Value* betas = settings.find("betas")) {
    settings.set("betas", serialize::Tuple{{momentum, betas->at(1)}});
  } else {
    settings.set("momentum", momentum);
  }
  group.options().from_dict(settings);
}

void start_momentum(Optimizer& optimizer, Dict& state, double base, double peak) {
  const Dict defaults = optimizer.defaults().to_dict();
  ANDON_CHECK_VALUE(defaults.contains("betas") || defaults.contains("momentum"),
                    "cycle_momentum needs an optimizer with momentum or betas");
  state.set("use_beta1", defaults.contains("betas"));
  for (auto& group : optimizer.param_groups()) {
    group.schedule().set("max_momentum", peak);
    group.schedule().set("base_momentum", base);
  }
}

Dict count_milestones(const std::vector<int64_t>& milestones) {
  Dict counts;
  for (const int64_t epoch : milestones) counts.set(epoch, std::ranges::count(milestones, epoch));
  return counts;
}

// Each phase goes between two rates and two momenta of a parameter group.
List one_cycle_phases(const OneCycleLROptions& options) {
  using Phase = std::array<const char*, 4>;
  const bool three = options.three_phase();
  const std::array phases{
      Phase{"initial_lr", "max_lr", "max_momentum", "base_momentum"},
      Phase{"max_lr", three ? "initial_lr" : "min_lr", "base_momentum", "max_momentum"},
      Phase{"initial_lr", "min_lr", "max_momentum", "max_momentum"}};
  List described;
  for (const double end : formulas::one_cycle_ends(static_cast<double>(options.total_steps()),
                                                   options.pct_start(), three)) {
    const Phase& phase = phases[described.size()];
    described.emplace_back(Dict{{"end_step", end},
                                {"start_lr", phase[0]},
                                {"end_lr", phase[1]},
                                {"start_momentum", phase[2]},
                                {"end_momentum", phase[3]}});
  }
  return described;
}

}  // namespace

LRScheduler::~LRScheduler() = default;

void LRScheduler::step() {
  set_lrs(get_lrs());
  ++step_count_;
}

std::vector<double> LRScheduler::get_current_lrs() const { return rates_of(optimizer_); }

void LRScheduler::set_lrs(const std::vector<double>& rates) {
  auto& groups = optimizer_.param_groups();
  ANDON_CHECK(rates.size() == groups.size(), "the scheduler has {} rates for {} parameter groups",
              rates.size(), groups.size());
  for (size_t i = 0; i < rates.size(); ++i) groups[i].options().set_lr(rates[i]);
}

Schedule::Schedule(Optimizer& optimizer, Dict settings)
    : LRScheduler(optimizer), state_(std::move(settings)) {}

void Schedule::start() {
  List bases;
  for (auto& group : optimizer().param_groups()) {
    Dict& notes = group.schedule();
    if (!notes.contains("initial_lr")) notes.set("initial_lr", group.options().get_lr());
    bases.push_back(notes.at("initial_lr"));
  }
  if (!state_.contains("base_lrs")) state_.set("base_lrs", std::move(bases));
  state_.set("_step_count", 1);
  set_lrs(rates_at(0, Form::Initial));
}

std::vector<double> Schedule::get_lrs() {
  advance();
  state_.set("_step_count", whole(setting("_step_count") + 1));
  return rates_at(whole(setting("last_epoch") + 1).as_int(), Form::Chained);
}

std::vector<double> Schedule::rates_at(int64_t epoch, Form form) {
  std::vector<double> rates = get_current_lrs();
  for (size_t i = 0; i < rates.size(); ++i) {
    // A group that was added later has no base rate but its own.
    const bool has_base = i < state_.at("base_lrs").as_list().size();
    rates[i] = rate(
        {form, static_cast<double>(epoch), rates[i], has_base ? setting("base_lrs", i) : rates[i]},
        i);
  }
  state_.set("last_epoch", epoch);
  return rates;
}

double Schedule::setting(const char* name) const { return number(state_.at(name)); }
double Schedule::setting(const char* name, size_t group) const {
  return number(state_.at(name).at(group));
}

Dict Schedule::state_dict() const { return with_rates(state_, optimizer()); }
void Schedule::load_state_dict(const Value& state_dict) { state_ = restored(state_, state_dict); }

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor)
    : Schedule(optimizer, {{"lr_lambdas", for_each_group(optimizer, std::nullopt)}}),
      factor_(std::move(factor)) {
  ANDON_CHECK_TYPE(factor_ != nullptr, "LambdaLR: the function is empty");
  start();
}

double LambdaLR::rate(const Position& at, size_t /*group*/) {
  return at.base_rate * factor_(static_cast<int64_t>(at.epoch));
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, double gamma)
    : Schedule(optimizer, {{"step_size", step_size}, {"gamma", gamma}}) {
  start();
}

double StepLR::rate(const Position& at, size_t /*group*/) {
  return formulas::step(at, setting("step_size"), setting("gamma"));
}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma)
    : Schedule(optimizer, {{"milestones", count_milestones(milestones)}, {"gamma", gamma}}) {
  start();
}

double MultiStepLR::rate(const Position& at, size_t /*group*/) {
  std::map<double, double> milestones;
  for (const auto& [epoch, count] : state_.at("milestones").as_dict())
    milestones[number(epoch)] = number(count);
  return formulas::multi_step(at, milestones, setting("gamma"));
}

ConstantLR::ConstantLR(Optimizer& optimizer, double factor, int64_t total_iters)
    : Schedule(optimizer, {{"factor", factor}, {"total_iters", total_iters}}) {
  start();
}

double ConstantLR::rate(const Position& at, size_t /*group*/) {
  return formulas::constant(at, setting("factor"), setting("total_iters"));
}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor,
                   int64_t total_iters)
    : Schedule(optimizer, {{"start_factor", start_factor},
                           {"end_factor", end_factor},
                           {"total_iters", total_iters}}) {
  start();
}

double LinearLR::rate(const Position& at, size_t /*group*/) {
  return formulas::linear(at, setting("start_factor"), setting("end_factor"),
                          setting("total_iters"));
}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : Schedule(optimizer, {{"gamma", gamma}}) {
  start();
}

double ExponentialLR::rate(const Position& at, size_t /*group*/) {
  return formulas::exponential(at, setting("gamma"));
}

PolynomialLR::PolynomialLR(Optimizer& optimizer, int64_t total_iters, double power)
    : Schedule(optimizer, {{"total_iters", total_iters}, {"power", power}}) {
  start();
}

double PolynomialLR::rate(const Position& at, size_t /*group*/) {
  return formulas::polynomial(at, setting("total_iters"), setting("power"));
}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t T_max, double eta_min)
    : Schedule(optimizer, {{"T_max", T_max}, {"eta_min", eta_min}}) {
  start();
}

double CosineAnnealingLR::rate(const Position& at, size_t /*group*/) {
  return formulas::cosine(at, setting("T_max"), setting("eta_min"));
}

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t T_0,
                                                         int64_t T_mult, double eta_min)
    : Schedule(
          optimizer,
          {{"T_0", T_0}, {"T_i", T_0}, {"T_mult", T_mult}, {"eta_min", eta_min}, {"T_cur", 0}}) {
  ANDON_CHECK_VALUE(T_0 >= 1 && T_mult >= 1,
                    "CosineAnnealingWarmRestarts: T_0 and T_mult must be at least 1, got {} and {}",
                    T_0, T_mult);
  start();
}

void CosineAnnealingWarmRestarts::advance() {
  const auto [elapsed, length] =
      formulas::next_in_period({setting("T_cur"), setting("T_i")}, setting("T_mult"));
  state_.set("T_cur", elapsed);
  state_.set("T_i", length);
}

double CosineAnnealingWarmRestarts::rate(const Position& at, size_t /*group*/) {
  return formulas::cosine({Form::Closed, setting("T_cur"), at.rate, at.base_rate}, setting("T_i"),
                          setting("eta_min"));
}

CyclicLR::CyclicLR(Optimizer& optimizer, const CyclicLROptions& options)
    : Schedule(optimizer, {{"base_lrs", for_each_group(optimizer, options.base_lr())},
                           {"max_lrs", for_each_group(optimizer, options.max_lr())},
                           {"mode", options.mode()},
                           {"gamma", options.gamma()},
                           {"_scale_fn_custom", std::nullopt},
                           {"scale_mode", options.mode() == "exp_range" ? "iterations" : "cycle"},
                           {"cycle_momentum", options.cycle_momentum()}}) {
  // Refuses an unknown mode while the optimizer is still untouched.
  formulas::cycle_amplitude(options.mode(), options.gamma(), 1);
  const int64_t up = options.step_size_up();
  const auto [length, rising_share] = formulas::cycle_shape(
      static_cast<double>(up), static_cast<double>(options.step_size_down().value_or(up)));
  state_.set("total_size", length);
  state_.set("step_ratio", rising_share);
  if (options.cycle_momentum()) {
    start_momentum(optimizer, state_, options.base_momentum(), options.max_momentum());
    state_.set("base_momentums", for_each_group(optimizer, options.base_momentum()));
    state_.set("max_momentums", for_each_group(optimizer, options.max_momentum()));
  }
  for (auto& group : optimizer.param_groups()) group.options().set_lr(options.base_lr());
  start();
}

double CyclicLR::rate(const Position& at, size_t group) {
  const auto [cycle, height] =
      formulas::cycle_at(at.epoch, setting("total_size"), setting("step_ratio"));
  const double count = state_.at("scale_mode") == "cycle" ? static_cast<double>(cycle) : at.epoch;
  const double amplitude =
      formulas::cycle_amplitude(state_.at("mode").as_string(), setting("gamma"), count);
  if (flag(state_, "cycle_momentum")) {
    set_momentum(optimizer().param_groups()[group],
                 formulas::cycle_value(setting("max_momentums", group),
                                       setting("base_momentums", group), height, amplitude));
  }
  return formulas::cycle_value(at.base_rate, setting("max_lrs", group), height, amplitude);
}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options)
    : Schedule(optimizer, {{"total_steps", options.total_steps()},
                           {"_schedule_phases", one_cycle_phases(options)},
                           {"_anneal_func_type", options.anneal_strategy()},
                           {"cycle_momentum", options.cycle_momentum()}}) {
  ANDON_CHECK_VALUE(options.anneal_strategy() == "cos" || options.anneal_strategy() == "linear",
                    "OneCycleLR: anneal_strategy must be 'cos' or 'linear', got '{}'",
                    options.anneal_strategy());
  const auto [first, last] =
      formulas::one_cycle_rates(options.max_lr(), options.div_factor(), options.final_div_factor());
  if (options.cycle_momentum())
    start_momentum(optimizer, state_, options.base_momentum(), options.max_momentum());
  for (auto& group : optimizer.param_groups()) {
    group.schedule().set("initial_lr", first);
    group.schedule().set("max_lr", options.max_lr());
    group.schedule().set("min_lr", last);
  }
  start();
}

double OneCycleLR::rate(const Position& at, size_t group) {
  const List& phases = state_.at("_schedule_phases").as_list();
  std::vector<double> ends;
  for (const Value& phase : phases) ends.push_back(number(phase.at("end_step")));
  const auto place = formulas::one_cycle_at(at.epoch, setting("total_steps"), ends);
  OptimizerParamGroup& target = optimizer().param_groups()[group];
  const auto annealed = [&](const char* start, const char* end) {
    const auto value_of = [&](const char* key) {
      return number(target.schedule().at(phases[place.first].at(key)));
    };
    return formulas::anneal(value_of(start), value_of(end), place.second,
                            state_.at("_anneal_func_type") == "cos");
  };
  if (flag(state_, "cycle_momentum"))
    set_momentum(target, annealed("start_momentum", "end_momentum"));
  return annealed("start_lr", "end_lr");
}

SequentialLR::SequentialLR(Optimizer& optimizer,
                           std::vector<std::reference_wrapper<Schedule>> schedules,
                           std::vector<int64_t> milestones)
    : LRScheduler(optimizer), schedules_(std::move(schedules)), milestones_(std::move(milestones)) {
  ANDON_CHECK_VALUE(
      milestones_.size() + 1 == schedules_.size() && std::ranges::is_sorted(milestones_),
      "SequentialLR: {} schedules need a rising milestone between each two, got {}",
      schedules_.size(), IntArrayRef(milestones_));
  for (const Schedule& schedule : schedules_) {
    ANDON_CHECK_VALUE(&schedule.optimizer() == &optimizer,
                      "SequentialLR: a schedule belongs to another optimizer");
  }
  // Building the schedules made each of them set its first rates.
  for (auto& group : optimizer.param_groups())
    group.options().set_lr(number(group.schedule().at("initial_lr")));
  for (Schedule& schedule : schedules_) schedule.state_.set("last_epoch", -1);
  set_lrs(current().rates_at(0, Form::Initial));
}

Schedule& SequentialLR::current() const {
  return schedules_[std::ranges::upper_bound(milestones_, epoch_) - milestones_.begin()];
}

std::vector<double> SequentialLR::get_lrs() {
  ++epoch_;
  return std::ranges::binary_search(milestones_, epoch_) ? current().rates_at(0, Form::Closed)
                                                         : current().get_lrs();
}

Dict SequentialLR::state_dict() const {
  List parts;
  for (const Schedule& schedule : schedules_) parts.emplace_back(schedule.state_dict());
  return with_rates({{"_milestones", List(milestones_.begin(), milestones_.end())},
                     {"last_epoch", epoch_},
                     {"_schedulers", parts}},
                    optimizer());
}

void SequentialLR::load_state_dict(const Value& state_dict) {
  const Dict saved = restored(this->state_dict(), state_dict);
  const int64_t epoch = saved.at("last_epoch").as_int();
  std::vector<int64_t> milestones;
  for (const Value& milestone : saved.at("_milestones").as_list())
    milestones.push_back(milestone.as_int());
  std::vector<Dict> states;
  for (const Schedule& schedule : schedules_)
    states.push_back(restored(schedule.state_, saved.at("_schedulers").at(states.size())));
  for (size_t i = 0; i < states.size(); ++i) schedules_[i].get().state_ = std::move(states[i]);
  milestones_ = std::move(milestones);
  epoch_ = epoch;
}

ReduceLROnPlateauScheduler::ReduceLROnPlateauScheduler(Optimizer& optimizer, SchedulerMode mode,
                                                       double factor, int patience,
                                                       double threshold,
                                                       ThresholdMode threshold_mode, int cooldown,
                                                       const std::vector<float>& min_lr, double eps,
                                                       bool verbose)
    : optimizer_(optimizer), verbose_(verbose) {
  const size_t groups = optimizer.param_groups().size();
  ANDON_CHECK_VALUE(factor < 1, "ReduceLROnPlateau: factor must be below 1, got {}", factor);
  ANDON_CHECK_VALUE(min_lr.size() <= 1 || min_lr.size() == groups,
                    "ReduceLROnPlateau: min_lr needs a value for each of {} groups, got {}", groups,
                    min_lr.size());
  const Value shared = min_lr.size() > 1 ? Value() : Value(min_lr.empty() ? 0.0F : min_lr[0]);
  const double worst = (mode == min ? 1 : -1) * std::numeric_limits<double>::infinity();
  state_ = {{"mode", mode == min ? "min" : "max"},
            {"mode_worse", worst},
            {"factor", factor},
            {"patience", patience},
            {"threshold", threshold},
            {"threshold_mode", threshold_mode == rel ? "rel" : "abs"},
            {"cooldown", cooldown},
            {"default_min_lr", shared},
            {"min_lrs", shared.is_none() ? List(min_lr.begin(), min_lr.end())
                                         : for_each_group(optimizer, shared)},
            {"eps", eps},
            {"last_epoch", 0},
            {"best", worst},
            {"cooldown_counter", 0},
            {"num_bad_epochs", 0}};
}

void ReduceLROnPlateauScheduler::step(double metric) {
  const auto setting = [&](const char* name) { return number(state_.at(name)); };
  const bool improved =
      formulas::has_improved(metric, setting("best"), state_.at("mode") == "max",
                             state_.at("threshold_mode") == "rel", setting("threshold"));
  const auto [bad_epochs, cooldown_left, is_due] =
      formulas::count_epoch(improved, setting("num_bad_epochs"), setting("cooldown_counter"),
                            setting("patience"), setting("cooldown"));
  if (improved) state_.set("best", metric);
  state_.set("last_epoch", whole(setting("last_epoch") + 1));
  state_.set("num_bad_epochs", whole(bad_epochs));
  state_.set("cooldown_counter", whole(cooldown_left));
  if (!is_due) return;

  const List& floors = state_.at("min_lrs").as_list();
  for (size_t i = 0; i < optimizer_.param_groups().size(); ++i) {
    OptimizerOptions& options = optimizer_.param_groups()[i].options();
    const double lowest = i < floors.size() ? number(floors[i]) : setting("default_min_lr");
    const double rate =
        formulas::reduced_rate(options.get_lr(), setting("factor"), lowest, setting("eps"));
    if (verbose_ && rate != options.get_lr()) {
      std::cout << format("Epoch {}: the learning rate of group {} is now {}\n",
                          state_.at("last_epoch"), i, rate);
    }
    options.set_lr(rate);
  }
}

Dict ReduceLROnPlateauScheduler::state_dict() const { return with_rates(state_, optimizer_); }

void ReduceLROnPlateauScheduler::load_state_dict(const Value& state_dict) {
  state_ = restored(state_, state_dict);
}

}  // namespace andon::optim
