#include "andon/nn/modules/rnn.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "andon/generated/creation.h"
#include "andon/kernels/rnn.h"
#include "andon/nn/init.h"

namespace andon::nn {
namespace {

using utils::rnn::PackedSequence;

/// What differs among the classes of options.
struct Kind {
  const char* name;
  RnnCell cell;
  int64_t proj_size = 0;
};

Kind plain_kind(const char* name, std::string_view nonlinearity) {
  ANDON_CHECK_VALUE(nonlinearity == kTanh || nonlinearity == kReLU,
                    "{}: nonlinearity must be kTanh or kReLU, got {}", name, nonlinearity);
  return {name, nonlinearity == kTanh ? RnnCell::Tanh : RnnCell::Relu};
}
Kind kind_of(const RNNOptions& options) { return plain_kind("RNN", options.nonlinearity()); }
Kind kind_of(const GRUOptions& /*options*/) { return {"GRU", RnnCell::Gru}; }
Kind kind_of(const LSTMOptions& options) { return {"LSTM", RnnCell::Lstm, options.proj_size()}; }
Kind kind_of(const RNNCellOptions& options) {
  return plain_kind("RNNCell", options.nonlinearity());
}
Kind kind_of(const GRUCellOptions& /*options*/) { return {"GRUCell", RnnCell::Gru}; }
Kind kind_of(const LSTMCellOptions& /*options*/) { return {"LSTMCell", RnnCell::Lstm}; }

int64_t gate_rows(const Kind& kind, int64_t hidden_size) {
  return checked_numel(kind.name, {gate_count(kind.cell), hidden_size});
}

void draw_parameters(const Module& module, int64_t hidden_size) {
  const double bound = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(hidden_size, 1)));
  for (const Tensor& parameter : module.parameters()) init::uniform_(parameter, -bound, bound);
}

/// `h`, and an LSTM's `c`. Either may be undefined.
struct States {
  States(Tensor h, Tensor c = {}) : h(std::move(h)), c(std::move(c)) {}
  States(const std::optional<LSTMState>& pair) {
    if (pair) std::tie(h, c) = *pair;
  }

  States map(FunctionRef<Tensor(const Tensor&)> change) const {
    return {h.defined() ? change(h) : h, c.defined() ? change(c) : c};
  }
  States reordered(const Tensor& order) const {
    if (!order.defined()) return *this;
    return map([&](const Tensor& state) { return state.index_select(1, order); });
  }
  /// Checks the states that exist, and fills in the others with zeros.
  States completed(const Kind& kind, const Tensor& input, Shape sizes, int64_t hidden_size) const {
    const auto complete = [&](const Tensor& state, int64_t features) {
      sizes.back() = features;
      if (!state.defined()) return input.new_zeros(sizes);
      ANDON_CHECK(state.sizes() == IntArrayRef(sizes),
                  "{}: the state must have shape {} for an input of shape {}, got {}", kind.name,
                  IntArrayRef(sizes), input.sizes(), state.sizes());
      return state;
    };
    return {complete(h, kind.proj_size > 0 ? kind.proj_size : hidden_size),
            kind.cell == RnnCell::Lstm ? complete(c, hidden_size) : Tensor()};
  }
  template <class State>
  State as() const {
    if constexpr (std::is_same_v<State, Tensor>) {
      return h;
    } else {
      return {h, c};
    }
  }

  Tensor h;
  Tensor c;
};

/// The options of any of the three layers, so that the code below exists once.
struct Layers {
  template <class Options>
  explicit Layers(const Options& options)
      : kind(kind_of(options)),
        input_size(options.input_size()),
        hidden_size(options.hidden_size()),
        count(options.num_layers()),
        directions(options.bidirectional() ? 2 : 1),
        dropout(options.dropout()),
        bias(options.bias()),
        batch_first(options.batch_first()) {}

  void check() const {
    ANDON_CHECK_VALUE(
        input_size > 0 && hidden_size > 0 && count > 0,
        "{}: input_size, hidden_size and num_layers must be positive, got {}, {} and {}", kind.name,
        input_size, hidden_size, count);
    ANDON_CHECK_VALUE(kind.proj_size >= 0 && kind.proj_size < hidden_size,
                      "{}: proj_size must be in [0, {}), got {}", kind.name, hidden_size,
                      kind.proj_size);
    ANDON_CHECK_VALUE(dropout >= 0 && dropout <= 1, "{}: dropout must be in [0, 1], got {}",
                      kind.name, dropout);
    if (dropout > 0 && count == 1) {
      warn(format("{}: dropout applies between layers, so it has no effect on one", kind.name));
    }
  }

  std::vector<Tensor> register_weights(Module& module) const {
    const int64_t rows = gate_rows(kind, hidden_size);
    const int64_t width = kind.proj_size > 0 ? kind.proj_size : hidden_size;
    std::vector<Tensor> weights;
    for (int64_t layer = 0; layer < count; ++layer) {
      for (int64_t direction = 0; direction < directions; ++direction) {
        const auto add = [&](const char* name, IntArrayRef sizes) {
          weights.push_back(module.register_parameter(
              format("{}_l{}{}", name, layer, direction > 0 ? "_reverse" : ""), empty(sizes)));
        };
        add("weight_ih", {rows, layer > 0 ? width * directions : input_size});
        add("weight_hh", {rows, width});
        if (bias) add("bias_ih", rows);
        if (bias) add("bias_hh", rows);
        if (kind.proj_size > 0) add("weight_hr", {width, hidden_size});
      }
    }
    return weights;
  }

  /// `call(op, hx)` passes on the arguments of one of the ops' two overloads.
  template <class Call>
  std::pair<Tensor, States> run(const States& first, const Call& call) const {
    if (kind.cell == RnnCell::Lstm) {
      const auto [output, h, c] = call([](const auto&... all) { return lstm(all...); },
                                       std::array<Tensor, 2>{first.h, first.c});
      return {output, {h, c}};
    }
    const auto op = [&](const auto&... all) {
      if (kind.cell == RnnCell::Gru) return gru(all...);
      return kind.cell == RnnCell::Tanh ? rnn_tanh(all...) : rnn_relu(all...);
    };
    const auto [output, h] = call(op, first.h);
    return {output, h};
  }

  std::pair<Tensor, States> run_padded(const Tensor& input, const States& given, TensorList weights,
                                       bool train) const {
    const int64_t batch_dim = batch_first ? 0 : 1;
    if (input.dim() == 2) {
      const States first = given.completed(kind, input, {count * directions, 0}, hidden_size);
      const auto [output, last] = run_padded(
          input.unsqueeze(batch_dim),
          first.map([](const Tensor& state) { return state.unsqueeze(1); }), weights, train);
      return {output.squeeze(batch_dim),
              last.map([](const Tensor& state) { return state.squeeze(1); })};
    }
    ANDON_CHECK_VALUE(input.dim() == 3, "{}: the input must be 2-D or 3-D, got shape {}", kind.name,
                      input.sizes());
    const Shape sizes{count * directions, input.size(batch_dim), 0};
    return run(given.completed(kind, input, sizes, hidden_size), [&](auto op, const auto& hx) {
      return op(input, hx, weights, bias, count, dropout, train, directions == 2, batch_first);
    });
  }

  std::pair<PackedSequence, States> run_packed(const PackedSequence& input, const States& given,
                                               TensorList weights, bool train) const {
    const Tensor& batch_sizes = input.batch_sizes();
    const Shape sizes{count * directions, batch_sizes[0].item<int64_t>(), 0};
    const States first = given.completed(kind, input.data(), sizes, hidden_size);
    const auto [output, last] =
        run(first.reordered(input.sorted_indices()), [&](auto op, const auto& hx) {
          return op(input.data(), batch_sizes, hx, weights, bias, count, dropout, train,
                    directions == 2);
        });
    return {PackedSequence(output, batch_sizes, input.sorted_indices(), input.unsorted_indices()),
            last.reordered(input.unsorted_indices())};
  }

  std::string describe() const {
    return format(
        "{}(input_size={}, hidden_size={}, num_layers={}, bias={}, batch_first={}, dropout={}, "
        "bidirectional={}{})",
        kind.name, input_size, hidden_size, count, bias, batch_first, dropout, directions == 2,
        kind.proj_size > 0 ? format(", proj_size={}", kind.proj_size) : "");
  }

  Kind kind;
  int64_t input_size;
  int64_t hidden_size;
  int64_t count;
  int64_t directions;
  double dropout;
  bool bias;
  bool batch_first;
};

States step(const Kind& kind, int64_t hidden_size, const Tensor& input, const States& given,
            const std::array<Tensor, 4>& weights) {
  ANDON_CHECK_VALUE(input.dim() == 1 || input.dim() == 2,
                    "{}: the input must be 1-D or 2-D, got shape {}", kind.name, input.sizes());
  const States first = given.completed(kind, input, Shape(input.sizes()), hidden_size);
  if (input.dim() == 1) {
    const States batch = first.map([](const Tensor& state) { return state.unsqueeze(0); });
    return step(kind, hidden_size, input.unsqueeze(0), batch, weights).map([](const Tensor& state) {
      return state.squeeze(0);
    });
  }
  const auto& [w_ih, w_hh, b_ih, b_hh] = weights;
  if (kind.cell == RnnCell::Lstm) {
    return {std::optional(lstm_cell(input, {first.h, first.c}, w_ih, w_hh, b_ih, b_hh))};
  }
  const auto op = kind.cell == RnnCell::Gru    ? gru_cell
                  : kind.cell == RnnCell::Tanh ? rnn_tanh_cell
                                               : rnn_relu_cell;
  return op(input, first.h, w_ih, w_hh, b_ih, b_hh);
}

}  // namespace

template <class Options, class State, class Initial>
RecurrentImpl<Options, State, Initial>::RecurrentImpl(int64_t input_size, int64_t hidden_size)
    : RecurrentImpl(Options(input_size, hidden_size)) {}

template <class Options, class State, class Initial>
RecurrentImpl<Options, State, Initial>::RecurrentImpl(const Options& options)
    : Cloneable<RecurrentImpl>(format("andon::nn::{}Impl", kind_of(options).name)),
      options(options) {
  Layers(options).check();
  RecurrentImpl::reset();
}

template <class Options, class State, class Initial>
void RecurrentImpl<Options, State, Initial>::reset() {
  weights_ = Layers(options).register_weights(*this);
  reset_parameters();
}

template <class Options, class State, class Initial>
void RecurrentImpl<Options, State, Initial>::reset_parameters() {
  draw_parameters(*this, options.hidden_size());
}

template <class Options, class State, class Initial>
std::tuple<Tensor, State> RecurrentImpl<Options, State, Initial>::forward(const Tensor& input,
                                                                          const Initial& hx) {
  const auto [output, last] = Layers(options).run_padded(input, hx, weights_, this->is_training());
  return {output, last.template as<State>()};
}

template <class Options, class State, class Initial>
std::tuple<PackedSequence, State> RecurrentImpl<Options, State, Initial>::forward_with_packed_input(
    const PackedSequence& packed_input, const Initial& hx) {
  const auto [output, last] =
      Layers(options).run_packed(packed_input, hx, weights_, this->is_training());
  return {output, last.template as<State>()};
}

template <class Options, class State, class Initial>
void RecurrentImpl<Options, State, Initial>::pretty_print(std::ostream& stream) const {
  stream << Layers(options).describe();
}

template <class Options, class State, class Initial>
RecurrentCellImpl<Options, State, Initial>::RecurrentCellImpl(int64_t input_size,
                                                              int64_t hidden_size)
    : RecurrentCellImpl(Options(input_size, hidden_size)) {}

template <class Options, class State, class Initial>
RecurrentCellImpl<Options, State, Initial>::RecurrentCellImpl(const Options& options)
    : Cloneable<RecurrentCellImpl>(format("andon::nn::{}Impl", kind_of(options).name)),
      options(options) {
  RecurrentCellImpl::reset();
}

template <class Options, class State, class Initial>
void RecurrentCellImpl<Options, State, Initial>::reset() {
  const int64_t rows = gate_rows(kind_of(options), options.hidden_size());
  weight_ih = this->register_parameter("weight_ih", empty({rows, options.input_size()}));
  weight_hh = this->register_parameter("weight_hh", empty({rows, options.hidden_size()}));
  bias_ih = this->register_parameter("bias_ih", options.bias() ? empty({rows}) : Tensor());
  bias_hh = this->register_parameter("bias_hh", options.bias() ? empty({rows}) : Tensor());
  reset_parameters();
}

template <class Options, class State, class Initial>
void RecurrentCellImpl<Options, State, Initial>::reset_parameters() {
  draw_parameters(*this, options.hidden_size());
}

template <class Options, class State, class Initial>
State RecurrentCellImpl<Options, State, Initial>::forward(const Tensor& input, const Initial& hx) {
  const States next = step(kind_of(options), options.hidden_size(), input, hx,
                           {weight_ih, weight_hh, bias_ih, bias_hh});
  return next.as<State>();
}

template <class Options, class State, class Initial>
void RecurrentCellImpl<Options, State, Initial>::pretty_print(std::ostream& stream) const {
  const Kind kind = kind_of(options);
  stream << format("{}({}, {}{}{})", kind.name, options.input_size(), options.hidden_size(),
                   options.bias() ? "" : ", bias=False",
                   kind.cell == RnnCell::Relu ? ", nonlinearity=kReLU" : "");
}

template struct RecurrentImpl<RNNOptions, Tensor, Tensor>;
template struct RecurrentImpl<GRUOptions, Tensor, Tensor>;
template struct RecurrentImpl<LSTMOptions, LSTMState, std::optional<LSTMState>>;
template struct RecurrentCellImpl<RNNCellOptions, Tensor, Tensor>;
template struct RecurrentCellImpl<GRUCellOptions, Tensor, Tensor>;
template struct RecurrentCellImpl<LSTMCellOptions, LSTMState, std::optional<LSTMState>>;

}  // namespace andon::nn
