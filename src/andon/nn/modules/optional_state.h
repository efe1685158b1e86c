// Parameters and buffers that a layer's options may leave out or supply.
#pragma once

#include "andon/generated/creation.h"
#include "andon/nn/init.h"

namespace andon::nn {

inline Tensor empty_if(bool is_wanted, IntArrayRef sizes, TensorOptions options = {}) {
  return is_wanted ? empty(sizes, options) : Tensor();
}

inline void fill_if_defined(const Tensor& tensor, Scalar value) {
  if (tensor.defined()) init::constant_(tensor, value);
}

/// The members of a batch norm or an instance norm.
template <class Norm>
void register_norm_state(Norm& norm) {
  const int64_t channels = norm.options.num_features();
  const bool is_affine = norm.options.affine();
  const bool tracks = norm.options.track_running_stats();
  norm.weight = norm.register_parameter("weight", empty_if(is_affine, {channels}));
  norm.bias =
      norm.register_parameter("bias", empty_if(is_affine && norm.options.bias(), {channels}));
  norm.running_mean = norm.register_buffer("running_mean", empty_if(tracks, {channels}));
  norm.running_var = norm.register_buffer("running_var", empty_if(tracks, {channels}));
  norm.num_batches_tracked =
      norm.register_buffer("num_batches_tracked", empty_if(tracks, {}, kInt64));
  norm.reset_parameters();
}

/// The weight of an embedding or a bag: the one in its options, or else a random one.
template <class Table>
void register_table(const char* name, Table& table) {
  const auto& options = table.options;
  const int64_t rows = options.num_embeddings();
  const Shape sizes{rows, options.embedding_dim()};
  const Tensor& given = options._weight();
  ANDON_CHECK_IMPLEMENTED(!options.sparse(), "{}: andon has no sparse gradients; use sparse(false)",
                          name);
  ANDON_CHECK(!given.defined() || given.sizes() == sizes,
              "{}: the weight must have shape {}, got {}", name, IntArrayRef(sizes), given.sizes());
  table.weight =
      table.register_parameter("weight", given.defined() ? given.detach() : empty(sizes));
  if (const auto& row = options.padding_idx()) {
    ANDON_CHECK(*row >= -rows && *row < rows, "{}: padding_idx must be in [{}, {}], got {}", name,
                -rows, rows - 1, *row);
  }
  if (!given.defined()) table.reset_parameters();
}

}  // namespace andon::nn
