#include <gtest/gtest.h>

#include <sstream>

#include "andon/andon.h"

namespace andon {
namespace {

namespace rnn = nn::utils::rnn;

Tensor steps_of(IntArrayRef sizes) {
  return arange(checked_numel("steps", sizes), kFloat32).sin().view(sizes);
}

// The expected values are PyTorch's, from the same seed and input.
TEST(Recurrent, LayersStartAndComputeAsInPython) {
  const Tensor x = steps_of({2, 3, 4});
  manual_seed(0);
  const nn::LSTM lstm(
      nn::LSTMOptions(4, 5).num_layers(2).bidirectional(true).batch_first(true).proj_size(3));
  const auto [output, state] = lstm(x);
  EXPECT_EQ(output.sizes(), IntArrayRef({2, 3, 6}));
  EXPECT_EQ(std::get<1>(state).sizes(), IntArrayRef({4, 2, 5}));
  EXPECT_NEAR(output.sum().item<double>(), -2.135263, 1e-5);
  EXPECT_EQ(lstm->named_parameters().keys().back(), "weight_hr_l1_reverse");
  const nn::GRU gru(nn::GRUOptions(4, 5).bias(false));
  EXPECT_NEAR(std::get<0>(gru(x)).sum().item<double>(), 0.159095, 1e-5);
  const nn::RNN plain(nn::RNNOptions(4, 5).nonlinearity(kReLU));
  EXPECT_NEAR(std::get<0>(plain(x)).sum().item<double>(), 7.338154, 1e-5);
}

template <class Layer, class Cell>
void expect_cell_steps_as_layer() {
  manual_seed(1);
  const Layer layer(4, 5);
  manual_seed(1);
  const Cell cell(4, 5);
  const Tensor x = steps_of({2, 4});
  const auto last = std::get<1>(layer(x));
  const auto stepped = cell(x[1], cell(x[0]));
  if constexpr (std::is_same_v<Cell, nn::LSTMCell>) {
    EXPECT_TRUE(equal(std::get<0>(last)[0], std::get<0>(stepped)));
    EXPECT_TRUE(equal(std::get<1>(last)[0], std::get<1>(stepped)));
  } else {
    EXPECT_TRUE(equal(last[0], stepped));
  }
}

TEST(Recurrent, CellsStepAsTheirLayersDo) {
  expect_cell_steps_as_layer<nn::RNN, nn::RNNCell>();
  expect_cell_steps_as_layer<nn::GRU, nn::GRUCell>();
  expect_cell_steps_as_layer<nn::LSTM, nn::LSTMCell>();
}

TEST(Recurrent, PackedSequencesKeepTheirOrderAndTheirStates) {
  const nn::GRU gru(nn::GRUOptions(2, 3).bidirectional(true));
  const std::vector<Tensor> sequences = {steps_of({1, 2}), steps_of({4, 2}), steps_of({2, 2})};
  const Tensor first = steps_of({2, 3, 3});
  const auto [packed, last] = gru->forward_with_packed_input(
      rnn::pack_sequence(sequences, /*enforce_sorted=*/false), first);
  EXPECT_TRUE(equal(packed.batch_sizes(), tensor({3, 2, 1, 1})));
  const std::vector<Tensor> outputs = rnn::unpack_sequence(packed);
  for (int64_t i = 0; i < 3; ++i) {
    const auto [output, h] = gru(sequences[i], first.select(1, i));
    EXPECT_TRUE(equal(outputs[i], output));
    EXPECT_TRUE(equal(last.select(1, i), h));
  }
  const auto [padded, lengths] = rnn::pad_packed_sequence(packed.to(kFloat64), true, -1, 5);
  EXPECT_EQ(padded.sizes(), IntArrayRef({3, 5, 6}));
  EXPECT_EQ(padded[0][1][0].item<double>(), -1);
  EXPECT_TRUE(equal(lengths, tensor({1, 4, 2})));
}

TEST(Recurrent, ACloneTrainsItsOwnWeights) {
  const nn::LSTM original(2, 3);
  const auto twin = std::dynamic_pointer_cast<nn::LSTMImpl>(original->clone());
  twin->to(kFloat64);
  const Tensor x = steps_of({4, 1, 2});
  const Tensor output = std::get<0>(twin->forward(x.to(kFloat64)));
  EXPECT_TRUE(allclose(output.to(kFloat32), std::get<0>(original(x)), 1e-4, 1e-6));
  output.sum().backward();
  EXPECT_TRUE(twin->named_parameters()["weight_hh_l0"].grad().defined());
  EXPECT_FALSE(original->all_weights()[1].grad().defined());
}

TEST(Recurrent, PrintsItsSettings) {
  std::ostringstream text;
  text << nn::GRU(nn::GRUOptions(2, 3).num_layers(2).dropout(0.5))
       << nn::RNNCell(nn::RNNCellOptions(2, 3).bias(false).nonlinearity(kReLU));
  EXPECT_EQ(text.str(),
            "GRU(input_size=2, hidden_size=3, num_layers=2, bias=True, batch_first=False, "
            "dropout=0.5, bidirectional=False)RNNCell(2, 3, bias=False, nonlinearity=kReLU)");
}

TEST(Recurrent, RefusesBadSettingsAndInputs) {
  EXPECT_THROW(nn::LSTM(nn::LSTMOptions(2, 3).proj_size(3)), Error);
  EXPECT_THROW(nn::RNN(nn::RNNOptions(2, 3).nonlinearity(kSigmoid)), Error);
  EXPECT_THROW(nn::GRU(2, 0), Error);
  EXPECT_THROW(nn::GRU(2, 3)(zeros({4, 1, 5})), Error);
  EXPECT_THROW(nn::GRU(2, 3)(zeros({4, 1, 2}), zeros({1, 2, 3})), Error);
  EXPECT_THROW(nn::LSTMCell(2, 3)(zeros({4, 1, 2})), Error);
  EXPECT_THROW(rnn::pack_padded_sequence(zeros({3, 2}), tensor({3}), false, false), Error);
}

}  // namespace
}  // namespace andon
