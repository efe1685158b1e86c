#include "andon/nn/modules/transformer.h"

#include <ostream>

#include "andon/generated/creation.h"
#include "andon/generated/multi_head.h"
#include "andon/nn/init.h"
#include "andon/ops/operators.h"

namespace andon::nn {
namespace {

std::vector<Tensor> in_proj_weights(const MultiheadAttentionImpl& attention) {
  if (attention._qkv_same_embed_dim) return {attention.in_proj_weight};
  return {attention.q_proj_weight, attention.k_proj_weight, attention.v_proj_weight};
}

MultiheadAttention make_attention(const TransformerLayerOptions& options) {
  return MultiheadAttention(MultiheadAttentionOptions(options.d_model(), options.nhead())
                                .dropout(options.dropout())
                                .bias(options.bias())
                                .batch_first(options.batch_first()));
}

LayerNorm make_norm(const TransformerLayerOptions& options) {
  return LayerNorm(
      LayerNormOptions({options.d_model()}).eps(options.layer_norm_eps()).bias(options.bias()));
}

/// Registers all that follows the attention modules, in Python's order. The lists have an entry for
/// each residual block.
void register_rest(Module& layer, TransformerLayerParts& parts,
                   std::initializer_list<LayerNorm*> norms,
                   std::initializer_list<Dropout*> dropouts) {
  const TransformerLayerOptions& options = parts.options;
  const auto make_linear = [&](int64_t in, int64_t out) {
    return Linear(LinearOptions(in, out).bias(options.bias()));
  };
  const int64_t hidden = options.dim_feedforward();
  parts.linear1 = layer.register_module("linear1", make_linear(options.d_model(), hidden));
  parts.dropout = layer.register_module("dropout", Dropout(options.dropout()));
  parts.linear2 = layer.register_module("linear2", make_linear(hidden, options.d_model()));
  for (int block = 0; LayerNorm * norm : norms) {
    *norm = layer.register_module(format("norm{}", ++block), make_norm(options));
  }
  for (int block = 0; Dropout * dropout : dropouts) {
    *dropout = layer.register_module(format("dropout{}", ++block), Dropout(options.dropout()));
  }
}

void reset_children(const Module& layer) {
  for (const Module::Ptr& child : layer.children()) {
    if (auto* attention = child->as<MultiheadAttention>()) attention->_reset_parameters();
    if (auto* linear = child->as<Linear>()) linear->reset_parameters();
    if (auto* norm = child->as<LayerNorm>()) norm->reset_parameters();
  }
}

using Block = FunctionRef<Tensor(const Tensor&)>;

Tensor residual(const TransformerLayerParts& parts, const Tensor& x, const LayerNorm& norm,
                const Dropout& dropout, Block block) {
  if (parts.options.norm_first()) return x + dropout(block(norm(x)));
  return norm(x + dropout(block(x)));
}

Tensor attend(const MultiheadAttention& attention, const Tensor& x, const Tensor& source,
              const Tensor& mask, const Tensor& padding) {
  return std::get<0>(attention(x, source, source, padding, /*need_weights=*/false, mask));
}

Tensor self_attention_block(const TransformerLayerParts& parts, const Tensor& input,
                            const Tensor& mask, const Tensor& padding) {
  return residual(parts, input, parts.norm1, parts.dropout1,
                  [&](const Tensor& x) { return attend(parts.self_attn, x, x, mask, padding); });
}

Tensor feed_forward_block(const TransformerLayerParts& parts, const Tensor& input,
                          const LayerNorm& norm, const Dropout& dropout) {
  return residual(parts, input, norm, dropout, [&](const Tensor& x) {
    return parts.linear2(parts.dropout(parts.options.activation()(parts.linear1(x))));
  });
}

template <class Stack>
void register_stack(Stack& stack, const Module& layer) {
  const int64_t count = stack.options.num_layers();
  ANDON_CHECK_VALUE(count >= 0, "Transformer: num_layers must not be negative, got {}", count);
  stack.layers = stack.register_module("layers", ModuleList());
  for (int64_t i = 0; i < count; ++i) stack.layers->push_back(layer.clone());
  stack.norm = stack.options.norm().clone();
  if (!stack.norm.is_empty()) stack.register_module("norm", stack.norm.ptr());
}

template <class Stack>
void reset_stack(Stack& stack) {
  for (const Module::Ptr& layer : *stack.layers) reset_children(*layer);
  if (stack.norm.is_empty()) return;
  stack.norm.ptr()->load_state_dict(stack.options.norm().ptr()->state_dict());
}

/// Feeds `x` through each layer, with the same `rest`.
template <class Layer, class Stack, class... Rest>
Tensor run_stack(const Stack& stack, Tensor x, const Rest&... rest) {
  for (size_t i = 0; i < stack.layers->size(); ++i) {
    x = HookRunner::call(stack.layers->template at<Layer>(i), std::as_const(x), rest...);
  }
  return stack.norm.is_empty() ? x : stack.norm.forward(x);
}

}  // namespace

activation_t::activation_t(std::string_view name) {
  ANDON_CHECK(name == kReLU || name == kGELU,
              "Transformer: activation must be kReLU, kGELU or a function, got '{}'", name);
  function_ = [is_relu = name == kReLU](const Tensor& x) { return is_relu ? relu(x) : gelu(x); };
}

std::tuple<Tensor, Tensor> functional::multi_head_attention_forward(
    const Tensor& query, const Tensor& key, const Tensor& value,
    const MultiheadAttentionForwardFuncOptions& options) {
  std::vector<Tensor> weights{options.in_proj_weight()};
  if (options.use_separate_proj_weight()) {
    weights = {options.q_proj_weight(), options.k_proj_weight(), options.v_proj_weight()};
  }
  return _multi_head_attention(
      query, key, value, options.embed_dim_to_check(), options.num_heads(), weights,
      options.in_proj_bias(), options.out_proj_weight(), options.out_proj_bias(), options.bias_k(),
      options.bias_v(), options.add_zero_attn(), options.training() ? options.dropout_p() : 0,
      options.key_padding_mask(), options.attn_mask(), /*is_causal=*/false, options.need_weights(),
      options.average_attn_weights(), /*batch_first=*/false, options.static_k(),
      options.static_v());
}

MultiheadAttentionImpl::MultiheadAttentionImpl(int64_t embed_dim, int64_t num_heads)
    : MultiheadAttentionImpl(MultiheadAttentionOptions(embed_dim, num_heads)) {}

MultiheadAttentionImpl::MultiheadAttentionImpl(const MultiheadAttentionOptions& options)
    : options(options) {
  MultiheadAttentionImpl::reset();
}

void MultiheadAttentionImpl::reset() {
  const int64_t width = options.embed_dim();
  const int64_t heads = options.num_heads();
  ANDON_CHECK_VALUE(
      width > 0 && heads > 0 && width % heads == 0,
      "MultiheadAttention: embed_dim must be divisible by num_heads, both positive, got {} and {}",
      width, heads);
  head_dim = width / heads;
  const bool is_stacked = options.kdim() == width && options.vdim() == width;
  _qkv_same_embed_dim = is_stacked;
  // First, so that a width too large to triple has been refused.
  out_proj = register_module("out_proj", Linear(LinearOptions(width, width).bias(options.bias())));

  const auto add = [&](const char* name, bool is_wanted, IntArrayRef sizes) {
    return register_parameter(name, is_wanted ? empty(sizes) : Tensor());
  };
  in_proj_weight = add("in_proj_weight", is_stacked, {3 * width, width});
  q_proj_weight = add("q_proj_weight", !is_stacked, {width, width});
  k_proj_weight = add("k_proj_weight", !is_stacked, {width, options.kdim()});
  v_proj_weight = add("v_proj_weight", !is_stacked, {width, options.vdim()});
  in_proj_bias = add("in_proj_bias", options.bias(), {3 * width});
  bias_k = add("bias_k", options.add_bias_kv(), {1, 1, width});
  bias_v = add("bias_v", options.add_bias_kv(), {1, 1, width});
  _reset_parameters();
}

void MultiheadAttentionImpl::_reset_parameters() {
  for (const Tensor& weight : in_proj_weights(*this)) init::xavier_uniform_(weight);
  for (const Tensor& bias : {in_proj_bias, out_proj->bias}) {
    if (bias.defined()) init::zeros_(bias);
  }
  for (const Tensor& extra : {bias_k, bias_v}) {
    if (extra.defined()) init::xavier_normal_(extra);
  }
}

std::tuple<Tensor, Tensor> MultiheadAttentionImpl::forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& key_padding_mask,
    bool need_weights, const Tensor& attn_mask, bool average_attn_weights) {
  return _multi_head_attention(
      query, key, value, options.embed_dim(), options.num_heads(), in_proj_weights(*this),
      in_proj_bias, out_proj->weight, out_proj->bias, bias_k, bias_v, options.add_zero_attn(),
      is_training() ? options.dropout() : 0, key_padding_mask, attn_mask,
      /*is_causal=*/false, need_weights, average_attn_weights, options.batch_first());
}

void MultiheadAttentionImpl::pretty_print(std::ostream& stream) const {
  stream << "MultiheadAttention";
}

TransformerEncoderLayerImpl::TransformerEncoderLayerImpl(int64_t d_model, int64_t nhead)
    : TransformerEncoderLayerImpl(TransformerLayerOptions(d_model, nhead)) {}

TransformerEncoderLayerImpl::TransformerEncoderLayerImpl(TransformerLayerOptions options)
    : TransformerLayerParts(std::move(options)) {
  TransformerEncoderLayerImpl::reset();
}

void TransformerEncoderLayerImpl::reset() {
  self_attn = register_module("self_attn", make_attention(options));
  register_rest(*this, *this, {&norm1, &norm2}, {&dropout1, &dropout2});
}

void TransformerEncoderLayerImpl::reset_parameters() { reset_children(*this); }

Tensor TransformerEncoderLayerImpl::forward(const Tensor& src, const Tensor& src_mask,
                                            const Tensor& src_key_padding_mask) {
  const Tensor x = self_attention_block(*this, src, src_mask, src_key_padding_mask);
  return feed_forward_block(*this, x, norm2, dropout2);
}

TransformerDecoderLayerImpl::TransformerDecoderLayerImpl(int64_t d_model, int64_t nhead)
    : TransformerDecoderLayerImpl(TransformerLayerOptions(d_model, nhead)) {}

TransformerDecoderLayerImpl::TransformerDecoderLayerImpl(TransformerLayerOptions options)
    : TransformerLayerParts(std::move(options)) {
  TransformerDecoderLayerImpl::reset();
}

void TransformerDecoderLayerImpl::reset() {
  self_attn = register_module("self_attn", make_attention(options));
  multihead_attn = register_module("multihead_attn", make_attention(options));
  register_rest(*this, *this, {&norm1, &norm2, &norm3}, {&dropout1, &dropout2, &dropout3});
}

void TransformerDecoderLayerImpl::reset_parameters() { reset_children(*this); }

Tensor TransformerDecoderLayerImpl::forward(const Tensor& tgt, const Tensor& memory,
                                            const Tensor& tgt_mask, const Tensor& memory_mask,
                                            const Tensor& tgt_key_padding_mask,
                                            const Tensor& memory_key_padding_mask) {
  const Tensor own = self_attention_block(*this, tgt, tgt_mask, tgt_key_padding_mask);
  const Tensor informed = residual(*this, own, norm2, dropout2, [&](const Tensor& x) {
    return attend(multihead_attn, x, memory, memory_mask, memory_key_padding_mask);
  });
  return feed_forward_block(*this, informed, norm3, dropout3);
}

TransformerEncoderOptions::TransformerEncoderOptions(TransformerEncoderLayer encoder_layer,
                                                     int64_t num_layers)
    : encoder_layer_(std::move(encoder_layer)), num_layers_(num_layers) {}

TransformerEncoderOptions::TransformerEncoderOptions(const TransformerLayerOptions& layer_options,
                                                     int64_t num_layers)
    : encoder_layer_(layer_options), num_layers_(num_layers) {}

TransformerEncoderImpl::TransformerEncoderImpl(TransformerEncoderLayer encoder_layer,
                                               int64_t num_layers)
    : TransformerEncoderImpl(TransformerEncoderOptions(std::move(encoder_layer), num_layers)) {}

TransformerEncoderImpl::TransformerEncoderImpl(TransformerEncoderOptions options)
    : options(std::move(options)) {
  TransformerEncoderImpl::reset();
}

void TransformerEncoderImpl::reset() { register_stack(*this, *options.encoder_layer()); }

void TransformerEncoderImpl::reset_parameters() { reset_stack(*this); }

Tensor TransformerEncoderImpl::forward(const Tensor& src, const Tensor& src_mask,
                                       const Tensor& src_key_padding_mask) {
  return run_stack<TransformerEncoderLayerImpl>(*this, src, src_mask, src_key_padding_mask);
}

TransformerDecoderOptions::TransformerDecoderOptions(TransformerDecoderLayer decoder_layer,
                                                     int64_t num_layers)
    : decoder_layer_(std::move(decoder_layer)), num_layers_(num_layers) {}

TransformerDecoderOptions::TransformerDecoderOptions(const TransformerLayerOptions& layer_options,
                                                     int64_t num_layers)
    : decoder_layer_(layer_options), num_layers_(num_layers) {}

TransformerDecoderImpl::TransformerDecoderImpl(TransformerDecoderLayer decoder_layer,
                                               int64_t num_layers)
    : TransformerDecoderImpl(TransformerDecoderOptions(std::move(decoder_layer), num_layers)) {}

TransformerDecoderImpl::TransformerDecoderImpl(TransformerDecoderOptions options)
    : options(std::move(options)) {
  TransformerDecoderImpl::reset();
}

void TransformerDecoderImpl::reset() { register_stack(*this, *options.decoder_layer()); }

void TransformerDecoderImpl::reset_parameters() { reset_stack(*this); }

Tensor TransformerDecoderImpl::forward(const Tensor& tgt, const Tensor& memory,
                                       const Tensor& tgt_mask, const Tensor& memory_mask,
                                       const Tensor& tgt_key_padding_mask,
                                       const Tensor& memory_key_padding_mask) {
  return run_stack<TransformerDecoderLayerImpl>(*this, tgt, memory, tgt_mask, memory_mask,
                                                tgt_key_padding_mask, memory_key_padding_mask);
}

TransformerImpl::TransformerImpl(int64_t d_model, int64_t nhead)
    : TransformerImpl(TransformerOptions(d_model, nhead)) {}

TransformerImpl::TransformerImpl(TransformerOptions options) : options(std::move(options)) {
  TransformerImpl::reset();
}

void TransformerImpl::reset() {
  const auto layer = TransformerLayerOptions(options.d_model(), options.nhead())
                         .dim_feedforward(options.dim_feedforward())
                         .dropout(options.dropout())
                         .activation(options.activation())
                         .layer_norm_eps(options.layer_norm_eps())
                         .batch_first(options.batch_first())
                         .norm_first(options.norm_first())
                         .bias(options.bias());
  encoder = options.custom_encoder().clone();
  if (encoder.is_empty()) {
    TransformerEncoderOptions stack(layer, options.num_encoder_layers());
    encoder = AnyModule(TransformerEncoder(stack.norm(AnyModule(make_norm(layer)))));
  }
  decoder = options.custom_decoder().clone();
  if (decoder.is_empty()) {
    TransformerDecoderOptions stack(layer, options.num_decoder_layers());
    decoder = AnyModule(TransformerDecoder(stack.norm(AnyModule(make_norm(layer)))));
  }
  register_module("encoder", encoder.ptr());
  register_module("decoder", decoder.ptr());
  reset_parameters();
}

void TransformerImpl::reset_parameters() {
  for (const Tensor& parameter : parameters()) {
    if (parameter.dim() > 1) init::xavier_uniform_(parameter);
  }
}

Tensor TransformerImpl::forward(const Tensor& src, const Tensor& tgt, const Tensor& src_mask,
                                const Tensor& tgt_mask, const Tensor& memory_mask,
                                const Tensor& src_key_padding_mask,
                                const Tensor& tgt_key_padding_mask,
                                const Tensor& memory_key_padding_mask) {
  const int64_t dim = options.batch_first() ? 0 : 1;
  ANDON_CHECK(src.dim() != 3 || src.size(dim) == tgt.size(dim),
              "Transformer: src and tgt must have one batch size, in dim {}, got shapes {} and {}",
              dim, src.sizes(), tgt.sizes());
  ANDON_CHECK(
      src.size(-1) == options.d_model() && tgt.size(-1) == options.d_model(),
      "Transformer: src and tgt must have d_model {} as their last dim, got shapes {} and {}",
      options.d_model(), src.sizes(), tgt.sizes());
  const Tensor memory = encoder.forward(src, src_mask, src_key_padding_mask);
  return decoder.forward(tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask,
                         memory_key_padding_mask);
}

Tensor TransformerImpl::generate_square_subsequent_mask(int64_t sz) { return _causal_mask(sz); }

}  // namespace andon::nn
