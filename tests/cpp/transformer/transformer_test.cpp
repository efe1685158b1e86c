#include <gtest/gtest.h>

#include <cstdlib>

#include "andon/andon.h"

namespace andon {
namespace {

using Names = std::vector<std::string>;

const auto kSmall = nn::TransformerOptions(8, 2, 2, 1).dim_feedforward(12);

std::string message_of(const std::function<void()>& misuse) {
  try {
    misuse();
  } catch (const Error& error) {
    return error.msg();
  }
  return "nothing was thrown";
}

#define EXPECT_SAYS(expression, text) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, message_of([&] { expression; }))

TEST(MultiheadAttention, EqualsItsFunction) {
  manual_seed(0);
  const nn::MultiheadAttention attention(nn::MultiheadAttentionOptions(8, 2).dropout(0.5));
  attention->eval();
  const Tensor query = randn({4, 3, 8});
  const Tensor key = randn({5, 3, 8});
  const Tensor mask = randn({4, 5});
  const auto [output, weights] = attention(query, key, key, Tensor(), true, mask, false);
  EXPECT_EQ(weights.sizes().vec(), (std::vector<int64_t>{3, 2, 4, 5}));

  const std::vector<Tensor> parts = attention->in_proj_weight.chunk(3);
  auto options = nn::functional::MultiheadAttentionForwardFuncOptions(
      8, 2, {}, attention->in_proj_bias, {}, {}, false, 0.5, attention->out_proj->weight,
      attention->out_proj->bias);
  options.training(false).attn_mask(mask).use_separate_proj_weight(true);
  EXPECT_SAYS(nn::functional::multi_head_attention_forward(query, key, key, options),
              "q_proj_weight");
  options.q_proj_weight(parts[0]).k_proj_weight(parts[1]).v_proj_weight(parts[2]);
  const auto [same, mean] = nn::functional::multi_head_attention_forward(query, key, key, options);
  EXPECT_TRUE(same.equal(output) && mean.equal(weights.mean(1)));
}

TEST(MultiheadAttention, GivesZerosForASampleOfOnlyPadding) {
  manual_seed(0);
  const nn::MultiheadAttention attention(8, 2);
  const Tensor x = randn({3, 2, 8}).set_requires_grad(true);
  const Tensor padding = tensor({{false, false, true}, {true, true, true}});
  for (const bool need_weights : {true, false}) {
    const auto [output, weights] = attention(x, x, x, padding, need_weights);
    EXPECT_EQ(weights.defined(), need_weights);
    EXPECT_FALSE(output.select(1, 1).any().item<bool>());
    output.sum().backward();
    EXPECT_TRUE(x.grad().isfinite().all().item<bool>());
  }
}

TEST(Transformer, NamesBadInput) {
  const nn::Transformer model(kSmall);
  const Tensor x = ones({4, 3, 8});
  EXPECT_SAYS(nn::Transformer(10, 3), "divisible by num_heads, both positive, got 10 and 3");
  EXPECT_SAYS(nn::TransformerOptions().activation(kTanh), "got 'tanh'");
  EXPECT_SAYS(nn::Transformer(nn::TransformerOptions(8, 2, -1, 1)), "negative, got -1");
  EXPECT_SAYS(model(x, ones({4, 2, 8})), "[4, 3, 8] and [4, 2, 8]");
  EXPECT_SAYS(model(x, ones({4, 3, 6})), "d_model 8");
  EXPECT_SAYS(model->forward(x, x, {}, zeros({3, 3})), "attn_mask must have shape [4, 4]");
  EXPECT_SAYS(model->forward(x, x, {}, {}, {}, zeros({4, 3})), "[3, 4] (batch, keys), got [4, 3]");
}

TEST(Transformer, ClonesShareNothing) {
  manual_seed(0);
  const nn::Transformer model(kSmall);
  model->eval();
  const nn::Transformer copy(std::dynamic_pointer_cast<nn::TransformerImpl>(model->clone()));
  const Tensor x = randn({4, 3, 8});
  const Tensor output = model(x, x);
  EXPECT_TRUE(copy(x, x).equal(output));
  copy->reset_parameters();
  EXPECT_FALSE(copy(x, x).equal(output));
  EXPECT_TRUE(model(x, x).equal(output));
}

TEST(TransformerEncoder, RedrawsEachLayerAndRunsItsHooks) {
  manual_seed(0);
  const nn::TransformerEncoder encoder(
      nn::TransformerEncoderOptions(nn::TransformerEncoderLayerOptions(8, 2).dim_feedforward(4), 2)
          .norm(nn::AnyModule(nn::LayerNorm(nn::LayerNormOptions({8})))));
  EXPECT_EQ(encoder->named_children().keys(), (Names{"layers", "norm"}));
  const auto parameters = encoder->named_parameters();
  const auto layers_agree = [&] {
    return parameters["layers.0.linear1.weight"].equal(parameters["layers.1.linear1.weight"]);
  };
  EXPECT_TRUE(layers_agree());
  nn::init::zeros_(parameters["norm.weight"]);
  encoder->reset_parameters();
  EXPECT_FALSE(layers_agree());
  EXPECT_TRUE(parameters["norm.weight"].equal(ones({8})));

  encoder->layers[1]->register_forward_hook([](nn::Module& /*layer*/,
                                               const std::vector<Tensor>& /*inputs*/,
                                               Tensor& output) { output = zeros_like(output); });
  EXPECT_FALSE(encoder(randn({4, 8})).any().item<bool>());
}

/// Saves a new module, loads Python's weights into it, and saves its output and gradients.
template <class Make, class Call>
void exchange(const std::string& stem, Make make, Call call) {
  manual_seed(1);
  auto module = make();
  save(module, stem + ".cpp.pt");
  load(module, stem + ".python.pt");
  std::vector<Tensor> results{call(module)};
  results[0].square().sum().backward();
  for (const Tensor& parameter : module->parameters()) results.push_back(parameter.grad());
  save(results, stem + ".results.pt");
}

TEST(Transformer, ExchangesFilesWithPython) {
  const char* given = std::getenv("ANDON_TWINS_FOLDER");
  if (given == nullptr) GTEST_SKIP() << "tests/nn/test_transformer.py runs this and compares";
  const std::string folder = std::string(given) + "/";
  std::vector<Tensor> inputs;
  load(inputs, folder + "inputs.pt");
  const Tensor x = inputs[0], y = inputs[1], padding = inputs[2], none;
  const Tensor mask = nn::TransformerImpl::generate_square_subsequent_mask(5);
  const auto layer = nn::TransformerEncoderLayerOptions(8, 2).dim_feedforward(12);
  const auto unusual = [](auto options) {
    return options.layer_norm_eps(0.1).batch_first(true).norm_first(true).bias(false);
  };

  const auto attention = [] {
    auto options = nn::MultiheadAttentionOptions(8, 2).dropout(0.2).kdim(3).vdim(4);
    return nn::MultiheadAttention(options.add_bias_kv(true).add_zero_attn(true));
  };
  exchange(folder + "attention", attention, [&](auto& module) {
    return std::get<0>(module(x, y.slice(2, 0, 3), y.slice(2, 0, 4), padding, true, mask));
  });

  const auto encoder = [&] {
    auto options = layer;
    return nn::TransformerEncoder(
        nn::TransformerEncoderLayer(options.dropout(0.2).activation(kGELU)), 2);
  };
  exchange(folder + "encoder", encoder, [&](auto& module) { return module(x, mask, padding); });

  const auto decoder = [&] {
    const auto options = unusual(layer).activation([](const Tensor& t) { return t.tanh(); });
    const nn::AnyModule norm(nn::LayerNorm(nn::LayerNormOptions({8})));
    return nn::TransformerDecoder(nn::TransformerDecoderOptions(options, 2).norm(norm));
  };
  exchange(folder + "decoder", decoder,
           [&](auto& module) { return module(x, y, mask, mask.t(), padding, padding); });

  const auto transformer = [&] { return nn::Transformer(unusual(kSmall).num_decoder_layers(3)); };
  exchange(folder + "transformer", transformer,
           [&](auto& module) { return module(x, y, none, mask, none, padding, none, padding); });

  const auto custom = [&] {
    auto options = kSmall;
    return nn::Transformer(options.custom_encoder(nn::AnyModule(encoder())));
  };
  exchange(folder + "custom", custom, [&](auto& module) { return module(x[0], y[0], mask); });
}

}  // namespace
}  // namespace andon
