// The arithmetic of `andon.optim` that is not an op: L-BFGS and the learning-rate schedules.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "andon/optim/lbfgs.h"
#include "andon/optim/schedule_formulas.h"
#include "bindings.h"

namespace andon::python {
namespace {

namespace formulas = optim::formulas;

// The options and the state of L-BFGS are numbers, strings, tensors and flat lists of those.

Value read_item(nb::handle object) {
  if (object.is_none()) return {};
  if (is_tensor(object.ptr())) return unwrap(object.ptr());
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  const std::optional<Scalar> number = as_number(object.ptr());
  ANDON_CHECK_TYPE(number, "LBFGS: options and state must be numbers or tensors, got {}",
                   type_name(object.ptr()));
  return number.value_or(0);
}

serialize::Dict read_dict(const nb::dict& source) {
  serialize::Dict dict;
  for (const auto [key, value] : source) {
    if (nb::isinstance<nb::list>(value)) {
      serialize::List items;
      for (const nb::handle item : value) items.push_back(read_item(item));
      dict.set(read_item(key), std::move(items));
    } else {
      dict.set(read_item(key), read_item(value));
    }
  }
  return dict;
}

nb::object write_item(const Value& value) {
  if (value.is_tensor()) return nb::cast(value.as_tensor());
  if (value.kind() == Value::Kind::Int) return nb::int_(value.as_int());
  if (!value.is_sequence()) return nb::float_(value.as_float());
  nb::list items;
  for (const Value& item : value.as_list()) items.append(write_item(item));
  return items;
}

optim::LBFGSOptions read_options(const nb::dict& settings) {
  optim::LBFGSOptions options;
  options.from_dict(read_dict(settings));
  return options;
}

void lbfgs_step(const std::vector<Tensor>& params, const nb::dict& settings, const nb::dict& saved,
                const nb::callable& closure) {
  const optim::LBFGSOptions options = read_options(settings);
  optim::LBFGSState state = optim::LBFGSState::from_dict(read_dict(saved), params);
  const auto write_back = [&] {
    for (const auto& [key, value] : state.to_dict())
      saved[key.as_string().c_str()] = write_item(value);
  };
  int64_t elements = 0;
  for (const Tensor& param : params) elements += param.numel();
  try {
    const ReleaseGilFor released(elements);
    optim::lbfgs_step(params, options, state, [&] {
      const AcquireGil gil;
      return nb::cast<double>(closure());
    });
  } catch (...) {
    // The parameters have moved, and the state must tell where to.
    write_back();
    throw;
  }
  write_back();
}

// Binds a formula, with its `Position` as a tuple.
template <class... Settings>
auto at_position(double (*formula)(const formulas::Position&, Settings...)) {
  return [formula](const std::tuple<int, double, double, double>& at, Settings... settings) {
    const auto [form, epoch, rate, base_rate] = at;
    return formula({static_cast<formulas::Form>(form), epoch, rate, base_rate}, settings...);
  };
}

}  // namespace

ANDON_PYTHON_SECTION(optim, m) {
  m.def("_lbfgs_step", lbfgs_step);
  m.def("_lbfgs_checked_limit", [](const nb::dict& settings) {
    // An unknown line search is an error of the step, as in PyTorch.
    const optim::LBFGSOptions options = read_options(settings).line_search_fn(std::nullopt);
    options.check();
    return options.evaluation_limit();
  });

  m.def("_lr_step", at_position(formulas::step));
  m.def("_lr_multi_step", at_position(formulas::multi_step));
  m.def("_lr_constant", at_position(formulas::constant));
  m.def("_lr_linear", at_position(formulas::linear));
  m.def("_lr_exponential", at_position(formulas::exponential));
  m.def("_lr_polynomial", at_position(formulas::polynomial));
  m.def("_lr_cosine", at_position(formulas::cosine));
  m.def("_lr_next_in_period", formulas::next_in_period);
  m.def("_lr_period_at", formulas::period_at);
  m.def("_lr_anneal", formulas::anneal);
  m.def("_lr_settle", formulas::settle);
  m.def("_lr_cycle_shape", formulas::cycle_shape);
  m.def("_lr_cycle_at", formulas::cycle_at);
  m.def("_lr_cycle_amplitude", formulas::cycle_amplitude);
  m.def("_lr_cycle_value", formulas::cycle_value);
  m.def("_lr_one_cycle_rates", formulas::one_cycle_rates);
  m.def("_lr_one_cycle_ends", formulas::one_cycle_ends);
  m.def("_lr_one_cycle_at", formulas::one_cycle_at);
  m.def("_lr_has_improved", formulas::has_improved);
  m.def("_lr_count_epoch", formulas::count_epoch);
  m.def("_lr_reduced_rate", formulas::reduced_rate);
}

}  // namespace andon::python
