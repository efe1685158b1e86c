#include "andon/nn/modules/combining.h"

#include <ostream>

#include "andon/nn/formulas.h"
#include "andon/nn/functional.h"
#include "andon/nn/modules/optional_state.h"

namespace andon::nn {

BilinearImpl::BilinearImpl(int64_t in1_features, int64_t in2_features, int64_t out_features)
    : BilinearImpl(BilinearOptions(in1_features, in2_features, out_features)) {}

BilinearImpl::BilinearImpl(const BilinearOptions& options) : options(options) {
  BilinearImpl::reset();
}

void BilinearImpl::reset() {
  weight = register_parameter(
      "weight", empty({options.out_features(), options.in1_features(), options.in2_features()}));
  bias = register_parameter("bias", empty_if(options.bias(), {options.out_features()}));
  reset_parameters();
}

void BilinearImpl::reset_parameters() { formulas::init_bilinear(weight, bias); }

Tensor BilinearImpl::forward(const Tensor& input1, const Tensor& input2) {
  return bilinear(input1, input2, weight, bias);
}

void BilinearImpl::pretty_print(std::ostream& stream) const {
  stream << format("Bilinear(in1_features={}, in2_features={}, out_features={}, bias={})",
                   options.in1_features(), options.in2_features(), options.out_features(),
                   options.bias());
}

EmbeddingBagImpl::EmbeddingBagImpl(int64_t num_embeddings, int64_t embedding_dim)
    : EmbeddingBagImpl(EmbeddingBagOptions(num_embeddings, embedding_dim)) {}

EmbeddingBagImpl::EmbeddingBagImpl(EmbeddingBagOptions options) : options(std::move(options)) {
  EmbeddingBagImpl::reset();
}

void EmbeddingBagImpl::reset() { register_table("EmbeddingBag", *this); }

void EmbeddingBagImpl::reset_parameters() {
  init::normal_(weight);
  if (const auto& row = options.padding_idx()) weight.detach().select(0, *row).zero_();
}

Tensor EmbeddingBagImpl::forward(const Tensor& input, const Tensor& offsets,
                                 const Tensor& per_sample_weights) {
  return functional::embedding_bag(input, weight,
                                   functional::EmbeddingBagFuncOptions()
                                       .offsets(offsets)
                                       .max_norm(options.max_norm())
                                       .norm_type(options.norm_type())
                                       .scale_grad_by_freq(options.scale_grad_by_freq())
                                       .mode(options.mode())
                                       .sparse(options.sparse())
                                       .per_sample_weights(per_sample_weights)
                                       .include_last_offset(options.include_last_offset())
                                       .padding_idx(options.padding_idx()));
}

void EmbeddingBagImpl::pretty_print(std::ostream& stream) const {
  const EmbeddingBagMode mode = options.mode();
  stream << format("EmbeddingBag({}, {}, mode={})", options.num_embeddings(),
                   options.embedding_dim(),
                   mode == kSum   ? "sum"
                   : mode == kMax ? "max"
                                  : "mean");
}

EmbeddingBag EmbeddingBag::from_pretrained(const Tensor& embeddings,
                                           const EmbeddingBagFromPretrainedOptions& options) {
  ANDON_CHECK(embeddings.dim() == 2, "from_pretrained: the table must have 2 dims, got shape {}",
              embeddings.sizes());
  EmbeddingBag bag(EmbeddingBagOptions(embeddings.size(0), embeddings.size(1))
                       ._weight(embeddings)
                       .max_norm(options.max_norm())
                       .norm_type(options.norm_type())
                       .scale_grad_by_freq(options.scale_grad_by_freq())
                       .mode(options.mode())
                       .sparse(options.sparse())
                       .include_last_offset(options.include_last_offset())
                       .padding_idx(options.padding_idx()));
  bag->weight.set_requires_grad(!options.freeze());
  return bag;
}

}  // namespace andon::nn
