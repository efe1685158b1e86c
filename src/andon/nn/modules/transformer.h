// Attention and the Transformer. A bool mask hides where it is true, and a floating one is added to
// the scores. A query from which every key is hidden gets zero attention.
#pragma once

#include <tuple>

#include "andon/nn/modules/container.h"
#include "andon/nn/modules/layers.h"
#include "andon/nn/modules/stateless.h"
#include "andon/nn/transformer_options.h"

namespace andon::nn {

namespace functional {

/// `MultiheadAttention` as a function, for inputs whose first dim is the sequence.
ANDON_API std::tuple<Tensor, Tensor> multi_head_attention_forward(
    const Tensor& query, const Tensor& key, const Tensor& value,
    const MultiheadAttentionForwardFuncOptions& options);

}  // namespace functional

/// Lets each query take a weighted mean of the values, in `num_heads` subspaces at once.
struct ANDON_API MultiheadAttentionImpl : Cloneable<MultiheadAttentionImpl> {
  MultiheadAttentionImpl(int64_t embed_dim, int64_t num_heads);
  explicit MultiheadAttentionImpl(const MultiheadAttentionOptions& options);

  void reset() override;
  /// Redraws all but the weight of `out_proj`.
  void _reset_parameters();
  /// The output and the weights, of shape [batch, (heads,) queries, keys]. `key_padding_mask` is
  /// [batch, keys]; `attn_mask` is [queries, keys] or [batch * heads, queries, keys]. Without
  /// `need_weights`, the weights are undefined and are never held in memory.
  std::tuple<Tensor, Tensor> forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const Tensor& key_padding_mask = {}, bool need_weights = true,
                                     const Tensor& attn_mask = {},
                                     bool average_attn_weights = true);
  void pretty_print(std::ostream& stream) const override;

  MultiheadAttentionOptions options;
  bool _qkv_same_embed_dim = true;
  int64_t head_dim = 0;
  /// The next three stacked, if key and value have the width of the query.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;
  Tensor bias_k;
  Tensor bias_v;
  Linear out_proj = nullptr;
};
ANDON_MODULE(MultiheadAttention);

/// The members that both kinds of layer have.
struct TransformerLayerParts {
  explicit TransformerLayerParts(TransformerLayerOptions options) : options(std::move(options)) {}

  TransformerLayerOptions options;
  MultiheadAttention self_attn = nullptr;
  Linear linear1 = nullptr;
  Dropout dropout = nullptr;
  Linear linear2 = nullptr;
  LayerNorm norm1 = nullptr;
  LayerNorm norm2 = nullptr;
  Dropout dropout1 = nullptr;
  Dropout dropout2 = nullptr;
};

/// Self-attention, then a feed-forward network, each with a residual connection and a layer norm.
struct ANDON_API TransformerEncoderLayerImpl : Cloneable<TransformerEncoderLayerImpl>,
                                               TransformerLayerParts {
  TransformerEncoderLayerImpl(int64_t d_model, int64_t nhead);
  explicit TransformerEncoderLayerImpl(TransformerEncoderLayerOptions options);

  void reset() override;
  void reset_parameters();
  Tensor forward(const Tensor& src, const Tensor& src_mask = {},
                 const Tensor& src_key_padding_mask = {});
};
ANDON_MODULE(TransformerEncoderLayer);

/// An encoder layer with a block between its two that attends to `memory`.
struct ANDON_API TransformerDecoderLayerImpl : Cloneable<TransformerDecoderLayerImpl>,
                                               TransformerLayerParts {
  TransformerDecoderLayerImpl(int64_t d_model, int64_t nhead);
  explicit TransformerDecoderLayerImpl(TransformerDecoderLayerOptions options);

  void reset() override;
  void reset_parameters();
  Tensor forward(const Tensor& tgt, const Tensor& memory, const Tensor& tgt_mask = {},
                 const Tensor& memory_mask = {}, const Tensor& tgt_key_padding_mask = {},
                 const Tensor& memory_key_padding_mask = {});

  MultiheadAttention multihead_attn = nullptr;
  LayerNorm norm3 = nullptr;
  Dropout dropout3 = nullptr;
};
ANDON_MODULE(TransformerDecoderLayer);

/// The stack holds clones of the layer and of `norm`, which may be empty.
struct ANDON_API TransformerEncoderOptions {
  TransformerEncoderOptions(TransformerEncoderLayer encoder_layer, int64_t num_layers);
  TransformerEncoderOptions(const TransformerEncoderLayerOptions& layer_options,
                            int64_t num_layers);
  ANDON_ARG(TransformerEncoderLayer, encoder_layer);
  ANDON_ARG(int64_t, num_layers);
  ANDON_ARG(AnyModule, norm);
};

struct ANDON_API TransformerDecoderOptions {
  TransformerDecoderOptions(TransformerDecoderLayer decoder_layer, int64_t num_layers);
  TransformerDecoderOptions(const TransformerDecoderLayerOptions& layer_options,
                            int64_t num_layers);
  ANDON_ARG(TransformerDecoderLayer, decoder_layer);
  ANDON_ARG(int64_t, num_layers);
  ANDON_ARG(AnyModule, norm);
};

/// `num_layers` copies of one layer, then `norm`.
struct ANDON_API TransformerEncoderImpl : Cloneable<TransformerEncoderImpl> {
  TransformerEncoderImpl(TransformerEncoderLayer encoder_layer, int64_t num_layers);
  explicit TransformerEncoderImpl(TransformerEncoderOptions options);

  void reset() override;
  /// Redraws each layer, and gives `norm` the values of the one in the options.
  void reset_parameters();
  Tensor forward(const Tensor& src, const Tensor& src_mask = {},
                 const Tensor& src_key_padding_mask = {});

  TransformerEncoderOptions options;
  ModuleList layers = nullptr;
  AnyModule norm;
};
ANDON_MODULE(TransformerEncoder);

/// `num_layers` copies of one layer, which all attend to the same `memory`, then `norm`.
struct ANDON_API TransformerDecoderImpl : Cloneable<TransformerDecoderImpl> {
  TransformerDecoderImpl(TransformerDecoderLayer decoder_layer, int64_t num_layers);
  explicit TransformerDecoderImpl(TransformerDecoderOptions options);

  void reset() override;
  /// Redraws each layer, and gives `norm` the values of the one in the options.
  void reset_parameters();
  Tensor forward(const Tensor& tgt, const Tensor& memory, const Tensor& tgt_mask = {},
                 const Tensor& memory_mask = {}, const Tensor& tgt_key_padding_mask = {},
                 const Tensor& memory_key_padding_mask = {});

  TransformerDecoderOptions options;
  ModuleList layers = nullptr;
  AnyModule norm;
};
ANDON_MODULE(TransformerDecoder);

/// An encoder and a decoder, as in "Attention Is All You Need", without the embeddings.
struct ANDON_API TransformerImpl : Cloneable<TransformerImpl> {
  TransformerImpl(int64_t d_model, int64_t nhead);
  explicit TransformerImpl(TransformerOptions options = {});

  void reset() override;
  /// Redraws every matrix, in a custom encoder or decoder too.
  void reset_parameters();
  /// The decoder's output, which has the shape of `tgt`.
  Tensor forward(const Tensor& src, const Tensor& tgt, const Tensor& src_mask = {},
                 const Tensor& tgt_mask = {}, const Tensor& memory_mask = {},
                 const Tensor& src_key_padding_mask = {}, const Tensor& tgt_key_padding_mask = {},
                 const Tensor& memory_key_padding_mask = {});
  /// The causal mask: -inf above the diagonal, and 0 elsewhere.
  static Tensor generate_square_subsequent_mask(int64_t sz);

  TransformerOptions options;
  AnyModule encoder;
  AnyModule decoder;
};
ANDON_MODULE(Transformer);

}  // namespace andon::nn
