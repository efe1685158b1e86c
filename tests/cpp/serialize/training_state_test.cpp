// Repeats and resumes the runs that Python recorded: see tests/optim/test_recorded_runs.py.
#include <gtest/gtest.h>

#include "andon/autograd/engine.h"
#include "andon/core/thread_state.h"
#include "andon/generated/creation.h"
#include "andon/optim/algorithms.h"
#include "andon/optim/schedulers.h"
#include "andon/serialize/checkpoint.h"

namespace andon::optim {
namespace {

const Value& recorded(const std::string& name) {
  static const Value runs = load(std::string(ANDON_TESTS_DIR "/optim/recorded_runs.pt"));
  return runs.at(name);
}

// Python can carry on from `ours` if it has the same values under the same names.
void expect_alike(const Value& ours, const Value& python, const std::string& path) {
  if (python.is_dict()) {
    for (const auto& [key, value] : python.as_dict()) {
      // Python has defaults for the flags, and an idle part of a sequence has stale rates.
      const bool is_stale = key == "_last_lr" && path.find("_schedulers") != std::string::npos;
      if (key == "_is_initial" || key == "_get_lr_called_within_step" || is_stale) continue;
      // Python's warm restarts do not count their steps.
      if (key == "_step_count" && value == 0) continue;
      expect_alike(ours.at(key), value, path + " " + to_string(key));
    }
  } else if (python.is_sequence()) {
    ASSERT_EQ(ours.as_list().size(), python.as_list().size()) << path;
    for (size_t i = 0; i < python.as_list().size(); ++i)
      expect_alike(ours.at(i), python.at(i), path);
  } else if (python.is_tensor()) {
    EXPECT_TRUE(ours.as_tensor().equal(python.as_tensor())) << path;
  } else if (python.kind() == Value::Kind::Int || python.kind() == Value::Kind::Float) {
    EXPECT_EQ(ours.as_float(), python.as_float()) << path;
  } else {
    EXPECT_TRUE(ours == python) << path;
  }
}

void train(Optimizer& optimizer, int steps) {
  const Tensor& param = optimizer.param_groups()[0].params()[0];
  for (int step = 0; step < steps; ++step) {
    optimizer.step([&] {
      optimizer.zero_grad();
      Tensor loss = param.mul(param).sub(2).square().sum();
      loss.backward();
      return loss;
    });
  }
}

template <class Algorithm, class Options>
void check_optimizer(const std::string& name, Options options) {
  const Value& run = recorded(name);
  const Tensor param = arange(5, kFloat32).div(5).requires_grad_();
  Algorithm optimizer({param}, options.lr(0.05));
  train(optimizer, 3);
  expect_alike(optimizer.state_dict(), run.at("state"), name);
  train(optimizer, 5);
  EXPECT_TRUE(param.equal(run.at("end").as_tensor())) << name;

  const Tensor twin = run.at("middle").as_tensor().clone().requires_grad_();
  Algorithm resumed({twin});
  resumed.load_state_dict(run.at("state"));
  train(resumed, 5);
  EXPECT_TRUE(twin.equal(param)) << name;
}

TEST(TrainingState, OptimizersHavePythonsBitsAndCheckpoints) {
  check_optimizer<SGD>("SGD", SGDOptions().momentum(0.9));
  check_optimizer<Adam>("Adam", AdamOptions().amsgrad(true));
  check_optimizer<AdamW>("AdamW", AdamWOptions());
  check_optimizer<Adagrad>("Adagrad", AdagradOptions().lr_decay(0.1));
  check_optimizer<RMSprop>("RMSprop", RMSpropOptions().momentum(0.5).centered(true));
  check_optimizer<Adadelta>("Adadelta", AdadeltaOptions().weight_decay(0.1));
  check_optimizer<Adamax>("Adamax", AdamaxOptions());
  check_optimizer<NAdam>("NAdam", NAdamOptions().momentum_decay(0.3));
  check_optimizer<RAdam>("RAdam", RAdamOptions());
  check_optimizer<ASGD>("ASGD", ASGDOptions().t0(2));
  check_optimizer<Rprop>("Rprop", RpropOptions());
  check_optimizer<LBFGS>(
      "LBFGS",
      LBFGSOptions().max_iter(2).max_eval(6).history_size(2).line_search_fn("strong_wolfe"));
}

template <class Options>
std::unique_ptr<Optimizer> two_groups() {
  return std::make_unique<FusedOptimizer<Options>>(
      std::vector{OptimizerParamGroup({ones({1})}),
                  OptimizerParamGroup({ones({1})}, std::make_unique<Options>(0.5))},
      Options(0.05));
}

void expect_rates(const Optimizer& optimizer, const std::string& name, size_t epoch) {
  for (size_t group = 0; group < 2; ++group) {
    const serialize::Dict settings = optimizer.param_groups()[group].options().to_dict();
    const Value& momentum =
        settings.contains("betas") ? settings.at("betas").at(0) : settings.at("momentum");
    const Value& history = recorded(name).at("history");
    EXPECT_EQ(settings.at("lr").as_float(), history.at(4 * epoch + 2 * group).as_float())
        << name << " at " << epoch;
    EXPECT_EQ(momentum.as_float(), history.at(4 * epoch + 2 * group + 1).as_float())
        << name << " at " << epoch;
  }
}

struct Warmup {
  explicit Warmup(Optimizer& optimizer)
      : rise(optimizer, 0.1, 1, 3), fall(optimizer, 12), both(optimizer, {rise, fall}, {3}) {}

  void step() { both.step(); }
  serialize::Dict state_dict() const { return both.state_dict(); }
  void load_state_dict(const Value& state) { both.load_state_dict(state); }

  LinearLR rise;
  CosineAnnealingLR fall;
  SequentialLR both;
};

template <class Scheduler, class... Args>
void check_scheduler(const std::string& name, const Args&... args) {
  constexpr double kMetrics[] = {5, 4, 4, 4.5, 4, 3, 3, 3, 3, 6, 2, 2, 7, 8, 2, 2, 1};
  constexpr size_t kMiddle = 7;
  for (const size_t first : {size_t{0}, kMiddle}) {
    const auto optimizer =
        name.find('-') == std::string::npos ? two_groups<SGDOptions>() : two_groups<AdamOptions>();
    Scheduler scheduler(*optimizer, args...);
    if (first == kMiddle) {
      optimizer->load_state_dict(recorded(name).at("optimizer"));
      scheduler.load_state_dict(recorded(name).at("state"));
    }
    for (size_t epoch = first; epoch < std::size(kMetrics); ++epoch) {
      expect_rates(*optimizer, name, epoch);
      if (epoch == kMiddle) {
        expect_alike(optimizer->state_dict(), recorded(name).at("optimizer"), name);
        expect_alike(scheduler.state_dict(), recorded(name).at("state"), name);
      }
      if constexpr (std::is_same_v<Scheduler, ReduceLROnPlateauScheduler>) {
        scheduler.step(kMetrics[epoch]);
      } else {
        scheduler.step();
      }
    }
  }
}

TEST(TrainingState, SchedulersHavePythonsBitsAndCheckpoints) {
  using Plateau = ReduceLROnPlateauScheduler;
  check_scheduler<LambdaLR>("LambdaLR",
                            [](int64_t epoch) { return 1.0 / static_cast<double>(1 + epoch); });
  check_scheduler<StepLR>("StepLR", 3, 0.7);
  check_scheduler<MultiStepLR>("MultiStepLR", std::vector<int64_t>{9, 0, 2, 2, 11}, 0.7);
  check_scheduler<ConstantLR>("ConstantLR", 0.3, 9);
  check_scheduler<LinearLR>("LinearLR", 0.9, 0.2, 11);
  check_scheduler<ExponentialLR>("ExponentialLR", 0.9);
  check_scheduler<PolynomialLR>("PolynomialLR", 13, 1.7);
  check_scheduler<CosineAnnealingLR>("CosineAnnealingLR", 5, 0.001);
  check_scheduler<CosineAnnealingWarmRestarts>("CosineAnnealingWarmRestarts", 2, 2, 0.001);
  check_scheduler<CyclicLR>(
      "CyclicLR",
      CyclicLROptions(0.01, 0.1).step_size_up(2).step_size_down(3).mode("exp_range").gamma(0.9));
  check_scheduler<OneCycleLR>("OneCycleLR", OneCycleLROptions(0.1, 20));
  check_scheduler<OneCycleLR>(
      "OneCycleLR-three", OneCycleLROptions(0.1, 18).anneal_strategy("linear").three_phase(true));
  check_scheduler<Plateau>("ReduceLROnPlateau", Plateau::min, 0.5, 1, 1e-4, Plateau::rel, 1);
  check_scheduler<Warmup>("SequentialLR");
}

TEST(TrainingState, AnotherSchedulersStateChangesNothing) {
  const auto optimizer = two_groups<SGDOptions>();
  StepLR scheduler(*optimizer, 2);
  const Value before = scheduler.state_dict();
  EXPECT_THROW(scheduler.load_state_dict(recorded("ExponentialLR").at("state")), Error);
  EXPECT_TRUE(before == scheduler.state_dict());
}

TEST(TrainingState, AUsersSchedulerCountsItsSteps) {
  struct Rising : LRScheduler {
    using LRScheduler::LRScheduler;
    std::vector<double> get_lrs() override { return {get_current_lrs()[0] * 2, 1.0 * step_count_}; }
  };
  const auto optimizer = two_groups<SGDOptions>();
  Rising scheduler(*optimizer);
  scheduler.step();
  scheduler.step();
  EXPECT_EQ(scheduler.get_last_lr(), (std::vector{0.2, 1.0}));
  optimizer->add_param_group(OptimizerParamGroup({ones({1})}));
  EXPECT_THROW(scheduler.step(), Error);
}

TEST(TrainingState, BadSettingsAreRefused) {
  Adagrad optimizer({ones({1})});
  EXPECT_THROW(OneCycleLR(optimizer, {0.1, 10}), Error);
  EXPECT_THROW(CyclicLR(optimizer, CyclicLROptions(0.1, 1).cycle_momentum(false).mode("square")),
               Error);
  EXPECT_THROW(CosineAnnealingWarmRestarts(optimizer, 0), Error);
  EXPECT_EQ(optimizer.param_groups()[0].options().get_lr(), 1e-2);
  EXPECT_THROW(LBFGS({ones({1})}).step(nullptr), Error);
  EXPECT_THROW(LBFGS({ones({1})}, LBFGSOptions().history_size(0)), Error);
  EXPECT_THROW(Adadelta({ones({1})}, AdadeltaOptions().rho(2)), Error);
}

}  // namespace
}  // namespace andon::optim
