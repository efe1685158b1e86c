// The settings of attention and of the Transformer.
#pragma once

#include <functional>

#include "andon/nn/any_module.h"
#include "andon/nn/options.h"

namespace andon {

constexpr std::string_view kGELU = "gelu";

namespace nn {

struct MultiheadAttentionOptions {
  MultiheadAttentionOptions(int64_t embed_dim, int64_t num_heads)
      : embed_dim_(embed_dim), num_heads_(num_heads), kdim_(embed_dim), vdim_(embed_dim) {}
  ANDON_ARG(int64_t, embed_dim);
  ANDON_ARG(int64_t, num_heads);
  /// Applies to the attention weights.
  ANDON_ARG(double, dropout) = 0;
  ANDON_ARG(bool, bias) = true;
  /// Appends a learned key and value.
  ANDON_ARG(bool, add_bias_kv) = false;
  /// Appends a key and a value of zeros.
  ANDON_ARG(bool, add_zero_attn) = false;
  /// The widths of key and value.
  ANDON_ARG(int64_t, kdim);
  ANDON_ARG(int64_t, vdim);
  ANDON_ARG(bool, batch_first) = false;
};

/// `kReLU`, `kGELU`, or any function from a tensor to a tensor.
class ANDON_API activation_t {  // NOLINT(readability-identifier-naming)
 public:
  activation_t(std::string_view name);
  template <class Function>
  requires(!std::is_same_v<Function, activation_t> &&
           std::is_invocable_r_v<Tensor, Function&, const Tensor&>) activation_t(Function function)
      : function_(std::move(function)) {}

  Tensor operator()(const Tensor& input) const { return function_(input); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

struct TransformerLayerOptions {
  TransformerLayerOptions(int64_t d_model, int64_t nhead) : d_model_(d_model), nhead_(nhead) {}
  ANDON_ARG(int64_t, d_model);
  ANDON_ARG(int64_t, nhead);
  ANDON_ARG(int64_t, dim_feedforward) = 2048;
  ANDON_ARG(double, dropout) = 0.1;
  ANDON_ARG(activation_t, activation) = kReLU;
  ANDON_ARG(double, layer_norm_eps) = 1e-5;
  ANDON_ARG(bool, batch_first) = false;
  /// Normalises the input of each block, instead of the sum that follows it.
  ANDON_ARG(bool, norm_first) = false;
  ANDON_ARG(bool, bias) = true;
};
using TransformerEncoderLayerOptions = TransformerLayerOptions;
using TransformerDecoderLayerOptions = TransformerLayerOptions;

struct TransformerOptions {
  TransformerOptions() = default;
  TransformerOptions(int64_t d_model, int64_t nhead, int64_t num_encoder_layers = 6,
                     int64_t num_decoder_layers = 6)
      : d_model_(d_model),
        nhead_(nhead),
        num_encoder_layers_(num_encoder_layers),
        num_decoder_layers_(num_decoder_layers) {}
  ANDON_ARG(int64_t, d_model) = 512;
  ANDON_ARG(int64_t, nhead) = 8;
  ANDON_ARG(int64_t, num_encoder_layers) = 6;
  ANDON_ARG(int64_t, num_decoder_layers) = 6;
  ANDON_ARG(int64_t, dim_feedforward) = 2048;
  ANDON_ARG(double, dropout) = 0.1;
  ANDON_ARG(activation_t, activation) = kReLU;
  /// Cloned, and called with all the arguments of `TransformerEncoder` and `TransformerDecoder`.
  ANDON_ARG(AnyModule, custom_encoder);
  ANDON_ARG(AnyModule, custom_decoder);
  ANDON_ARG(double, layer_norm_eps) = 1e-5;
  ANDON_ARG(bool, batch_first) = false;
  ANDON_ARG(bool, norm_first) = false;
  ANDON_ARG(bool, bias) = true;
};

namespace functional {

struct MultiheadAttentionForwardFuncOptions {
  MultiheadAttentionForwardFuncOptions(int64_t embed_dim_to_check, int64_t num_heads,
                                       Tensor in_proj_weight, Tensor in_proj_bias, Tensor bias_k,
                                       Tensor bias_v, bool add_zero_attn, double dropout_p,
                                       Tensor out_proj_weight, Tensor out_proj_bias)
      : embed_dim_to_check_(embed_dim_to_check),
        num_heads_(num_heads),
        in_proj_weight_(std::move(in_proj_weight)),
        in_proj_bias_(std::move(in_proj_bias)),
        bias_k_(std::move(bias_k)),
        bias_v_(std::move(bias_v)),
        add_zero_attn_(add_zero_attn),
        dropout_p_(dropout_p),
        out_proj_weight_(std::move(out_proj_weight)),
        out_proj_bias_(std::move(out_proj_bias)) {}
  ANDON_ARG(int64_t, embed_dim_to_check);
  ANDON_ARG(int64_t, num_heads);
  ANDON_ARG(Tensor, in_proj_weight);
  ANDON_ARG(Tensor, in_proj_bias);
  ANDON_ARG(Tensor, bias_k);
  ANDON_ARG(Tensor, bias_v);
  ANDON_ARG(bool, add_zero_attn);
  ANDON_ARG(double, dropout_p);
  ANDON_ARG(Tensor, out_proj_weight);
  ANDON_ARG(Tensor, out_proj_bias);
  ANDON_ARG(bool, training) = true;
  ANDON_ARG(Tensor, key_padding_mask);
  ANDON_ARG(bool, need_weights) = true;
  ANDON_ARG(Tensor, attn_mask);
  ANDON_ARG(bool, use_separate_proj_weight) = false;
  ANDON_ARG(Tensor, q_proj_weight);
  ANDON_ARG(Tensor, k_proj_weight);
  ANDON_ARG(Tensor, v_proj_weight);
  /// These take the place of the projected key and value: [batch * heads, keys, head width].
  ANDON_ARG(Tensor, static_k);
  ANDON_ARG(Tensor, static_v);
  ANDON_ARG(bool, average_attn_weights) = true;
};

}  // namespace functional
}  // namespace nn
}  // namespace andon
