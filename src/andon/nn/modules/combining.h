// Layers that combine several vectors into one.
#pragma once

#include "andon/nn/feature_options.h"
#include "andon/nn/holder.h"

namespace andon::nn {

/// `input1 @ weight[i] @ input2 + bias[i]` for each output i, over the last dim of the inputs.
struct ANDON_API BilinearImpl : Cloneable<BilinearImpl> {
  BilinearImpl(int64_t in1_features, int64_t in2_features, int64_t out_features);
  explicit BilinearImpl(const BilinearOptions& options);

  void reset() override;
  void reset_parameters();
  Tensor forward(const Tensor& input1, const Tensor& input2);
  void pretty_print(std::ostream& stream) const override;

  BilinearOptions options;
  Tensor weight;
  Tensor bias;
};
ANDON_MODULE(Bilinear);

/// The sum, mean or maximum of the learned vectors of each bag of indices.
struct ANDON_API EmbeddingBagImpl : Cloneable<EmbeddingBagImpl> {
  EmbeddingBagImpl(int64_t num_embeddings, int64_t embedding_dim);
  explicit EmbeddingBagImpl(EmbeddingBagOptions options);

  void reset() override;
  void reset_parameters();
  /// A bag is a row of a matrix, or the part of a vector that starts at one of `offsets`.
  Tensor forward(const Tensor& input, const Tensor& offsets = {},
                 const Tensor& per_sample_weights = {});
  void pretty_print(std::ostream& stream) const override;

  EmbeddingBagOptions options;
  Tensor weight;
};

class ANDON_API EmbeddingBag : public ModuleHolder<EmbeddingBagImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  using Impl = EmbeddingBagImpl;

  /// A table over the memory of `embeddings`.
  static EmbeddingBag from_pretrained(const Tensor& embeddings,
                                      const EmbeddingBagFromPretrainedOptions& options = {});
};

}  // namespace andon::nn
