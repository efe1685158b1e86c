// Multi-head attention, from projections and the fused kernel.
#include <array>
#include <cmath>
#include <limits>

#include "andon/generated/attention.h"
#include "andon/generated/creation.h"
#include "andon/generated/dropout.h"
#include "andon/generated/join.h"
#include "andon/generated/matmul.h"
#include "andon/generated/multi_head_impl.h"
#include "andon/ops/operators.h"
#include "andon/ops/support.h"

// Python raises AssertionError, as PyTorch does, for each error of kind Value in this file.

namespace andon {
namespace {

constexpr const char* kOp = "multi_head_attention";
constexpr double kBlocked = -std::numeric_limits<double>::infinity();

/// One tensor each for query, key and value.
using Triple = std::array<Tensor, 3>;
constexpr std::array kNames = {"query", "key", "value"};

/// Where the batch and the sequence lie in the inputs and in the output.
struct Arrangement {
  bool is_batched;
  bool batch_first;

  int64_t batch_of(const Tensor& x) const { return is_batched ? x.size(batch_first ? 0 : 1) : 1; }
  int64_t length_of(const Tensor& x) const { return x.size(is_batched && batch_first ? 1 : 0); }

  /// A view of shape [batch, heads, length, width / heads].
  Tensor split_heads(const Tensor& x, int64_t heads) const {
    const Tensor split = x.unflatten(-1, {heads, x.size(-1) / heads});
    if (!is_batched) return split.transpose(0, 1).unsqueeze(0);
    return batch_first ? split.transpose(1, 2) : split.permute({1, 2, 0, 3});
  }

  /// The reverse. It copies nothing if `x` has the dim order that `split_heads` gives.
  Tensor join_heads(const Tensor& x) const {
    if (!is_batched) return x.squeeze(0).transpose(0, 1).flatten(1);
    return (batch_first ? x.transpose(1, 2) : x.permute({2, 0, 1, 3})).flatten(2);
  }
};

void check_inputs(const Triple& inputs, Arrangement arrangement, int64_t width, int64_t heads) {
  const auto& [query, key, value] = inputs;
  ANDON_CHECK_VALUE(
      (query.dim() == 2 || query.dim() == 3) && key.dim() == query.dim() &&
          value.dim() == query.dim(),
      "{}: query, key and value must all be 3-D (batched) or all 2-D, got shapes {}, {} and {}",
      kOp, query.sizes(), key.sizes(), value.sizes());
  ANDON_CHECK_VALUE(query.size(-1) == width,
                    "{}: the last dim of query must be embed_dim {}, got shape {}", kOp, width,
                    query.sizes());
  ANDON_CHECK_VALUE(width > 0 && heads > 0 && width % heads == 0,
                    "{}: embed_dim must be divisible by num_heads, both positive, got {} and {}",
                    kOp, width, heads);
  ANDON_CHECK_VALUE(arrangement.batch_of(key) == arrangement.batch_of(value) &&
                        arrangement.length_of(key) == arrangement.length_of(value),
                    "{}: key and value must have one batch size and length, got shapes {} and {}",
                    kOp, key.sizes(), value.sizes());
  ANDON_CHECK(arrangement.batch_of(key) == arrangement.batch_of(query),
              "{}: key must have the query's batch size {}, got {} (shapes {} and {} with "
              "batch_first={})",
              kOp, arrangement.batch_of(query), arrangement.batch_of(key), query.sizes(),
              key.sizes(), arrangement.batch_first);
  check_floating(kOp, query);
}

void check_projections(const Triple& inputs, TensorList weights, const Tensor& bias) {
  const bool is_stacked = weights.size() == 1;
  bool is_complete = is_stacked || weights.size() == 3;
  for (const Tensor& weight : weights) is_complete = is_complete && weight.defined();
  ANDON_CHECK_VALUE(is_complete,
                    "{}: needs in_proj_weight or, with use_separate_proj_weight, all of "
                    "q_proj_weight, k_proj_weight and v_proj_weight",
                    kOp);
  const int64_t width = inputs[0].size(-1);
  int64_t stacked_rows = 0;
  ANDON_CHECK(!multiply_overflows(width, 3, stacked_rows), "{}: embed_dim {} is too large", kOp,
              width);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& weight = weights[is_stacked ? 0 : i];
    const Shape expected{is_stacked ? stacked_rows : width, inputs[i].size(-1)};
    if (weight.sizes() == expected) continue;
    const bool is_like_key = inputs[2].sizes() == inputs[1].sizes();
    detail::fail(is_stacked && is_like_key ? ErrorKind::Runtime : ErrorKind::Value,
                 "{}: a {} of shape {} needs a projection weight of shape {}, got {}", kOp,
                 kNames[i], inputs[i].sizes(), IntArrayRef(expected), weight.sizes());
  }
  ANDON_CHECK(!bias.defined() || bias.sizes() == IntArrayRef(stacked_rows),
              "{}: in_proj_bias must have shape [{}], got {}", kOp, stacked_rows, bias.sizes());
}

void check_key_biases(const Tensor& bias_k, const Tensor& bias_v, bool is_static, int64_t width) {
  if (!bias_k.defined() && !bias_v.defined()) return;
  ANDON_CHECK_VALUE(bias_k.defined() && bias_v.defined() && !is_static,
                    "{}: bias_k and bias_v go together, and not with static_k or static_v", kOp);
  const Shape expected{1, 1, width};
  ANDON_CHECK(bias_k.sizes() == expected && bias_v.sizes() == expected,
              "{}: bias_k and bias_v must have shape {}, got {} and {}", kOp, IntArrayRef(expected),
              bias_k.sizes(), bias_v.sizes());
}

void check_mask_dtype(const char* name, const Tensor& mask) {
  ANDON_CHECK_VALUE(mask.dtype() == kBool || mask.is_floating_point(),
                    "{}: {} must be bool or floating, got {}", kOp, name, mask.dtype());
}

/// The sizes of the attention scores.
struct Scores {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;

  bool is_head_count(int64_t count) const { return count % heads == 0 && count / heads == batch; }
};

/// `static_k` or `static_v`, which is already projected, as [batch, heads, keys, head width].
Tensor static_heads(const char* name, const Tensor& given, const Scores& scores, int64_t width) {
  ANDON_CHECK_VALUE(
      given.dim() == 3 && scores.is_head_count(given.size(0)) && given.size(1) == scores.keys &&
          given.size(2) == width,
      "{}: {} must have shape [{} * {}, {}, {}] (batch * heads, keys, head width), got {}", kOp,
      name, scores.batch, scores.heads, scores.keys, width, given.sizes());
  return given.unflatten(0, {scores.batch, scores.heads});
}

/// A view that broadcasts to the scores.
Tensor padding_view(const Tensor& mask, const Scores& scores, bool is_batched) {
  if (!mask.defined()) return mask;
  const Shape expected = is_batched ? Shape{scores.batch, scores.keys} : Shape{scores.keys};
  ANDON_CHECK_VALUE(mask.sizes() == expected,
                    "{}: key_padding_mask must have shape {} ({}keys), got {}", kOp,
                    IntArrayRef(expected), is_batched ? "batch, " : "", mask.sizes());
  check_mask_dtype("key_padding_mask", mask);
  return mask.view({scores.batch, 1, 1, scores.keys});
}

Tensor attn_mask_view(const Tensor& mask, const Scores& scores, bool is_batched) {
  if (!mask.defined()) return mask;
  const int64_t dims = mask.dim();
  const bool fits = (dims == 2 || (dims == 3 && scores.is_head_count(mask.size(0)))) &&
                    mask.size(-2) == scores.queries && mask.size(-1) == scores.keys;
  if (!fits) {
    detail::fail(dims == 2 || (dims == 3 && is_batched) ? ErrorKind::Runtime : ErrorKind::Value,
                 "{}: attn_mask must have shape [{}, {}] (queries, keys) or [{} * {}, {}, {}] "
                 "(batch * heads, queries, keys), got {}",
                 kOp, scores.queries, scores.keys, scores.batch, scores.heads, scores.queries,
                 scores.keys, mask.sizes());
  }
  check_mask_dtype("attn_mask", mask);
  return dims == 2 ? mask : mask.unflatten(0, {scores.batch, scores.heads});
}

/// With stacked weights, neighbours among the inputs that are one tensor share one product.
Triple project(const Triple& inputs, TensorList weights, const Tensor& bias) {
  const int64_t width = inputs[0].size(-1);
  const bool is_stacked = weights.size() == 1;
  Shape rows{width};
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!is_stacked || !inputs[i].is_same(inputs[i - 1])) rows.push_back(0);
    rows.back() += width;
  }
  const auto pieces_of = [&](const Tensor& whole) {
    if (whole.defined() && rows.size() > 1) return whole.split_with_sizes(rows);
    return std::vector<Tensor>(rows.size(), whole);
  };
  const std::vector<Tensor> matrices = is_stacked ? pieces_of(weights[0]) : weights.vec();
  const std::vector<Tensor> biases = pieces_of(bias);

  Triple projected;
  for (size_t group = 0, i = 0; group < rows.size(); ++group) {
    const Tensor product = linear(inputs[i], matrices[group], biases[group]);
    if (rows[group] == width) {
      projected[i++] = product;
    } else {
      for (const Tensor& part : product.split(width, -1)) projected[i++] = part;
    }
  }
  return projected;
}

/// `heads` with up to two more positions: one that holds `bias`, then one of zeros.
Tensor with_extra_keys(const Tensor& heads, const Tensor& bias, bool add_zeros) {
  const Shape one_key{heads.size(0), heads.size(1), 1, heads.size(3)};
  std::vector<Tensor> parts{heads};
  if (bias.defined()) {
    parts.push_back(bias.to(heads.dtype()).reshape(IntArrayRef(one_key).slice(1)).expand(one_key));
  }
  if (add_zeros) parts.push_back(heads.new_zeros(one_key));
  return parts.size() == 1 ? heads : cat(parts, 2);
}

/// The sum of two masks, no larger than it must be. It hides none of the `extra_keys` at the end.
Tensor merged(const Tensor& first, const Tensor& second, ScalarType dtype, int64_t extra_keys) {
  Tensor sum;
  for (const Tensor* mask : {&first, &second}) {
    if (!mask->defined()) continue;
    const Tensor addend = _additive_mask(*mask, dtype);
    sum = sum.defined() ? sum + addend : addend;
  }
  return sum.defined() && extra_keys > 0 ? constant_pad_nd(sum, {0, extra_keys}) : sum;
}

Tensor attention_weights(const Tensor& q, const Tensor& k, const Tensor& mask, double dropout_p) {
  const double scale = 1 / std::sqrt(static_cast<double>(q.size(-1)));
  const Tensor scores = matmul(q * scale, k.transpose(-2, -1));
  return dropout(_safe_softmax(mask.defined() ? scores + mask : scores, -1), dropout_p, true);
}

}  // namespace

std::tuple<Tensor, Tensor> multi_head_attention_impl(
    const Tensor& query, const Tensor& key, const Tensor& value, int64_t embed_dim,
    int64_t num_heads, TensorList in_proj_weights, const Tensor& in_proj_bias,
    const Tensor& out_proj_weight, const Tensor& out_proj_bias, const Tensor& bias_k,
    const Tensor& bias_v, bool add_zero_attn, double dropout_p, const Tensor& key_padding_mask,
    const Tensor& attn_mask, bool is_causal, bool need_weights, bool average_attn_weights,
    bool batch_first, const Tensor& static_k, const Tensor& static_v) {
  const Triple inputs{query, key, value};
  const Arrangement arrangement{query.dim() == 3, batch_first};
  check_inputs(inputs, arrangement, embed_dim, num_heads);
  check_projections(inputs, in_proj_weights, in_proj_bias);
  check_key_biases(bias_k, bias_v, static_k.defined() || static_v.defined(), embed_dim);
  ANDON_CHECK(dropout_p >= 0 && dropout_p <= 1, "{}: dropout must be in [0, 1], got {}", kOp,
              dropout_p);
  ANDON_CHECK(!is_causal || attn_mask.defined(),
              "{}: is_causal only says that attn_mask is causal, and needs that mask; "
              "Transformer.generate_square_subsequent_mask makes it",
              kOp);

  const bool has_static_keys = static_k.defined() && static_k.dim() == 3;
  const Scores scores{arrangement.batch_of(query), num_heads, arrangement.length_of(query),
                      has_static_keys ? static_k.size(1) : arrangement.length_of(key)};
  ANDON_CHECK(static_v.defined() || scores.keys == arrangement.length_of(value),
              "{}: value must have the length {} of static_k, got shape {}", kOp, scores.keys,
              value.sizes());
  const int64_t extra_keys = int64_t{bias_k.defined()} + int64_t{add_zero_attn};
  const Tensor padding = padding_view(key_padding_mask, scores, arrangement.is_batched);
  // Where PyTorch takes the hint on trust, programs pass any tensor in place of the mask.
  const bool trusts_hint = is_causal && !need_weights && !padding.defined();
  const Tensor pairs =
      trusts_hint ? Tensor() : attn_mask_view(attn_mask, scores, arrangement.is_batched);
  // The kernel then skips the hidden half of the scores, and reads no square mask.
  const bool uses_triangle = trusts_hint || (pairs.defined() && !need_weights && extra_keys == 0 &&
                                             _is_causal_mask(pairs, scores.queries));

  const int64_t head_width = embed_dim / num_heads;
  auto [q, k, v] = project(inputs, in_proj_weights, in_proj_bias);
  q = arrangement.split_heads(q, num_heads);
  k = static_k.defined() ? static_heads("static_k", static_k, scores, head_width)
                         : arrangement.split_heads(k, num_heads);
  v = static_v.defined() ? static_heads("static_v", static_v, scores, head_width)
                         : arrangement.split_heads(v, num_heads);
  k = with_extra_keys(k, bias_k, add_zero_attn);
  v = with_extra_keys(v, bias_v, add_zero_attn);
  const Tensor mask = merged(uses_triangle ? Tensor() : pairs, padding, q.dtype(), extra_keys);

  Tensor attended;
  Tensor weights;
  if (need_weights) {
    weights = attention_weights(q, k, mask, dropout_p);
    attended = matmul(weights, v);
    if (average_attn_weights) weights = weights.mean(1);
    if (!arrangement.is_batched) weights = weights.squeeze(0);
  } else {
    attended = std::get<0>(_fused_attention(q, k, v, mask, dropout_p, uses_triangle, std::nullopt));
  }
  return {linear(arrangement.join_heads(attended), out_proj_weight, out_proj_bias), weights};
}

Tensor additive_mask_impl(const Tensor& mask, ScalarType dtype) {
  check_mask_dtype("a mask", mask);
  ANDON_CHECK_IMPLEMENTED(is_floating(dtype), "{}: the dtype must be floating, got {}", kOp, dtype);
  if (mask.dtype() != kBool) return mask.to(dtype);
  return zeros(mask.sizes(), mask.options().dtype(dtype)).masked_fill_(mask, kBlocked);
}

Tensor causal_mask_impl(int64_t size, std::optional<ScalarType> dtype,
                        std::optional<Device> device) {
  return full({size, size}, kBlocked, TensorOptions().dtype(dtype).device(device)).triu(1);
}

bool is_causal_mask_impl(const Tensor& mask, int64_t size) {
  const bool may_be = mask.dim() == 2 && mask.size(0) == size && mask.size(1) == size &&
                      (mask.dtype() == kBool || mask.is_floating_point()) && !mask.requires_grad();
  return may_be && mask.equal(_causal_mask(size, mask.dtype(), mask.device()));
}

}  // namespace andon
