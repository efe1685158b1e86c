#include "andon/nn/modules/normalization.h"

#include <ostream>
#include <utility>

#include "andon/core/thread_state.h"
#include "andon/generated/norm.h"
#include "andon/nn/formulas.h"
#include "andon/nn/functional.h"
#include "andon/nn/modules/layers.h"
#include "andon/nn/modules/optional_state.h"

namespace andon::nn {
namespace {

int64_t output_dim(const SpectralNormOptions& options, const WrappedLayer& wrapped) {
  const Module& layer = wrapped.module();
  const bool is_transposed =
      layer.as<ConvTranspose1d>() || layer.as<ConvTranspose2d>() || layer.as<ConvTranspose3d>();
  return options.dim().value_or(is_transposed ? 1 : 0);
}

}  // namespace

GroupNormImpl::GroupNormImpl(int64_t num_groups, int64_t num_channels)
    : GroupNormImpl(GroupNormOptions(num_groups, num_channels)) {}

GroupNormImpl::GroupNormImpl(const GroupNormOptions& options) : options(options) {
  GroupNormImpl::reset();
}

void GroupNormImpl::reset() {
  const int64_t channels = options.num_channels();
  ANDON_CHECK_VALUE(options.num_groups() > 0 && channels % options.num_groups() == 0,
                    "GroupNorm: num_groups must be positive and divide num_channels, got {} and {}",
                    options.num_groups(), channels);
  weight = register_parameter("weight", empty_if(options.affine(), {channels}));
  bias = register_parameter("bias", empty_if(options.affine() && options.bias(), {channels}));
  reset_parameters();
}

void GroupNormImpl::reset_parameters() {
  fill_if_defined(weight, 1);
  fill_if_defined(bias, 0);
}

Tensor GroupNormImpl::forward(const Tensor& input) {
  return group_norm(input, options.num_groups(), weight, bias, options.eps());
}

void GroupNormImpl::pretty_print(std::ostream& stream) const {
  stream << format("GroupNorm({}, {}, eps={}, affine={})", options.num_groups(),
                   options.num_channels(), options.eps(), options.affine());
}

template <size_t D>
InstanceNormImpl<D>::InstanceNormImpl(const InstanceNormOptions& options)
    : Cloneable<InstanceNormImpl>(format("andon::nn::InstanceNorm{}dImpl", D)), options(options) {
  InstanceNormImpl::reset();
}

template <size_t D>
void InstanceNormImpl<D>::reset() {
  register_norm_state(*this);
}

template <size_t D>
void InstanceNormImpl<D>::reset_running_stats() {
  fill_if_defined(running_mean, 0);
  fill_if_defined(running_var, 1);
  fill_if_defined(num_batches_tracked, 0);
}

template <size_t D>
void InstanceNormImpl<D>::reset_parameters() {
  reset_running_stats();
  fill_if_defined(weight, 1);
  fill_if_defined(bias, 0);
}

template <size_t D>
Tensor InstanceNormImpl<D>::forward(const Tensor& input) {
  if (input.dim() == D + 1) return forward(input.unsqueeze(0)).squeeze(0);
  ANDON_CHECK_VALUE(input.dim() == D + 2,
                    "InstanceNorm{}d: expected {}D or {}D input, got shape {}", D, D + 1, D + 2,
                    input.sizes());
  return functional::instance_norm(
      input, functional::InstanceNormFuncOptions()
                 .running_mean(running_mean)
                 .running_var(running_var)
                 .weight(weight)
                 .bias(bias)
                 .use_input_stats(this->is_training() || !running_mean.defined())
                 .momentum(options.momentum())
                 .eps(options.eps()));
}

template <size_t D>
void InstanceNormImpl<D>::pretty_print(std::ostream& stream) const {
  stream << format("InstanceNorm{}d({}, eps={}, momentum={}, affine={}, track_running_stats={})", D,
                   options.num_features(), options.eps(), options.momentum(), options.affine(),
                   options.track_running_stats());
}

template struct InstanceNormImpl<1>;
template struct InstanceNormImpl<2>;
template struct InstanceNormImpl<3>;

RMSNormImpl::RMSNormImpl(RMSNormOptions options) : options(std::move(options)) {
  RMSNormImpl::reset();
}

void RMSNormImpl::reset() {
  weight = register_parameter("weight",
                              empty_if(options.elementwise_affine(), options.normalized_shape()));
  reset_parameters();
}

void RMSNormImpl::reset_parameters() { fill_if_defined(weight, 1); }

Tensor RMSNormImpl::forward(const Tensor& input) {
  return rms_norm(input, options.normalized_shape(), weight, options.eps());
}

void RMSNormImpl::pretty_print(std::ostream& stream) const {
  stream << format("RMSNorm({}, elementwise_affine={})", IntArrayRef(options.normalized_shape()),
                   options.elementwise_affine());
}

void WrappedLayer::lend_members(Module& owner) const {
  const Module& layer = module();
  ANDON_CHECK_VALUE(weight().defined(), "{} has no weight to normalise", layer.name());
  for (const auto& [name, parameter] : layer.named_parameters(/*recurse=*/false)) {
    if (!parameter.is_same(weight()))
      owner.register_parameter(name, parameter, parameter.requires_grad());
  }
  for (const auto& [name, buffer] : layer.named_buffers(/*recurse=*/false))
    owner.register_buffer(name, buffer);
  for (const auto& [name, child] : layer.named_children()) owner.register_module(name, child);
}

Tensor WrappedLayer::call_with(Tensor weight, const Tensor& input) const {
  struct Restore {
    ~Restore() { slot = std::move(own); }
    Tensor& slot;
    Tensor own;
  };
  const Restore restore{this->weight(), std::exchange(this->weight(), std::move(weight))};
  return layer_.forward(input);
}

WeightNormImpl::WeightNormImpl(WrappedLayer layer, int64_t dim)
    : dim(dim), layer_(std::move(layer)) {
  register_state();
}

void WeightNormImpl::reset() {
  layer_.unshare();
  register_state();
}

void WeightNormImpl::register_state() {
  layer_.lend_members(*this);
  const Tensor& direction = layer_.weight();
  const bool learns = direction.requires_grad();
  weight_g = register_parameter("weight_g", norm_except_dim(direction.detach(), 2, dim), learns);
  weight_v = register_parameter("weight_v", direction, learns);
}

Tensor WeightNormImpl::weight() const { return _weight_norm(weight_v, weight_g, dim); }

Tensor WeightNormImpl::forward(const Tensor& input) { return layer_.call_with(weight(), input); }

void WeightNormImpl::fold() {
  const NoGradGuard no_grad;
  weight_v.copy_(weight());
}

void WeightNormImpl::train(bool on) {
  Module::train(on);
  layer_.module().train(on);
}

void WeightNormImpl::pretty_print(std::ostream& stream) const {
  stream << "WeightNorm(";
  layer_.module().pretty_print(stream);
  stream << ", dim=" << dim << ")";
}

SpectralNormImpl::SpectralNormImpl(WrappedLayer layer, const SpectralNormOptions& options)
    : options(options), layer_(std::move(layer)) {
  register_state();
}

void SpectralNormImpl::reset() {
  layer_.unshare();
  register_state();
}

void SpectralNormImpl::register_state() {
  ANDON_CHECK_VALUE(options.n_power_iterations() > 0,
                    "SpectralNorm: n_power_iterations must be positive, got {}",
                    options.n_power_iterations());
  layer_.lend_members(*this);
  const Tensor& original = layer_.weight();
  weight_orig = register_parameter("weight_orig", original, original.requires_grad());
  const auto [u, v] =
      formulas::draw_singular_vectors(original, output_dim(options, layer_), options.eps());
  weight_u = register_buffer("weight_u", u);
  weight_v = register_buffer("weight_v", v);
}

Tensor SpectralNormImpl::weight() const {
  return formulas::spectral_normalize(weight_orig, output_dim(options, layer_), weight_u, weight_v);
}

Tensor SpectralNormImpl::forward(const Tensor& input) {
  if (is_training()) {
    formulas::refine_singular_vectors(weight_orig, output_dim(options, layer_), weight_u, weight_v,
                                      options.n_power_iterations(), options.eps(), false);
  }
  return layer_.call_with(weight(), input);
}

void SpectralNormImpl::fold() {
  const NoGradGuard no_grad;
  weight_orig.copy_(weight());
}

void SpectralNormImpl::train(bool on) {
  Module::train(on);
  layer_.module().train(on);
}

void SpectralNormImpl::pretty_print(std::ostream& stream) const {
  stream << "SpectralNorm(";
  layer_.module().pretty_print(stream);
  stream << ")";
}

}  // namespace andon::nn
