// The arithmetic of `andon.nn` that is not an op: initialisers, clipping and a few formulas.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "andon/nn/formulas.h"
#include "andon/nn/functional.h"
#include "andon/nn/init.h"
#include "andon/nn/modules/adaptive.h"
#include "andon/nn/utils.h"
#include "andon/ops/similarity.h"
#include "bindings.h"

namespace andon::python {
namespace {

using Sizes = const std::vector<int64_t>&;
using Tensors = const std::vector<Tensor>&;

int64_t total_elements(Tensors tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.numel();
  return count;
}

// Binds a function whose first parameter is a list of tensors.
template <class Result, class... Params>
auto over_list(Result (*function)(TensorList, Params...)) {
  return [function](Tensors tensors, Params... rest) {
    const ReleaseGilFor released(total_elements(tensors));
    return function(tensors, rest...);
  };
}

void define_init(nb::module_& m) {
  const auto tensor = nb::arg("tensor");
  const auto generator = nb::arg("generator").none();
  const auto gain = nb::arg("gain");
  m.def("_init_gain", nn::init::calculate_gain);
  m.def("_init_fans", nn::init::_calculate_fan_in_and_fan_out);
  m.def("_init_eye", nn::init::eye_);
  m.def("_init_dirac", nn::init::dirac_);
  m.def("_init_weight_and_bias", nn::init::weight_and_bias_, tensor, nb::arg("bias").none());
  m.def("_init_xavier_uniform", nn::init::xavier_uniform_, tensor, gain, generator);
  m.def("_init_xavier_normal", nn::init::xavier_normal_, tensor, gain, generator);
  m.def("_init_orthogonal", nn::init::orthogonal_, tensor, gain, generator);
  m.def("_init_kaiming_uniform", nn::init::kaiming_uniform_, tensor, nb::arg("a"), nb::arg("mode"),
        nb::arg("nonlinearity"), generator);
  m.def("_init_kaiming_normal", nn::init::kaiming_normal_, tensor, nb::arg("a"), nb::arg("mode"),
        nb::arg("nonlinearity"), generator);
  m.def("_init_trunc_normal", nn::init::trunc_normal_, tensor, nb::arg("mean"), nb::arg("std"),
        nb::arg("a"), nb::arg("b"), generator);
  m.def("_init_sparse", nn::init::sparse_, tensor, nb::arg("sparsity"), nb::arg("std"), generator);
}

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets,
                     std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq,
                     std::string_view mode, bool sparse, const Tensor& per_sample_weights,
                     bool include_last_offset, std::optional<int64_t> padding_idx) {
  ANDON_CHECK_VALUE(mode == "sum" || mode == "mean" || mode == "max",
                    "embedding_bag: mode must be 'sum', 'mean' or 'max', got '{}'", mode);
  const ReleaseGilFor released(std::max(input.numel(), weight.numel()));
  return nn::functional::embedding_bag(input, weight,
                                       nn::functional::EmbeddingBagFuncOptions()
                                           .offsets(offsets)
                                           .max_norm(max_norm)
                                           .norm_type(norm_type)
                                           .scale_grad_by_freq(scale_grad_by_freq)
                                           .mode(mode == "sum"    ? kSum
                                                 : mode == "mean" ? kMean
                                                                  : kMax)
                                           .sparse(sparse)
                                           .per_sample_weights(per_sample_weights)
                                           .include_last_offset(include_last_offset)
                                           .padding_idx(padding_idx));
}

// Calls a Python function that must give a tensor.
struct TensorFunction {
  const char* name;
  const nb::callable& function;

  template <class First>
  Tensor operator()(const First& first, const Tensor& second) const {
    const nb::object result = function(first, second);
    Tensor tensor;
    ANDON_CHECK_TYPE(nb::try_cast(result, tensor) && tensor.defined(),
                     "{} must return a Tensor, got {}", name, Py_TYPE(result.ptr())->tp_name);
    return tensor;
  }
};

Tensor triplet_loss_by(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                       const nb::callable& distance, double margin, bool swap, int64_t reduction) {
  return triplet_loss(anchor, positive, negative, TensorFunction{"distance_function", distance},
                      margin, swap, reduction);
}

void define_adaptive(nb::module_& m) {
  static constexpr const char* kPart = "the head and each tail";
  m.def("_adaptive_widths", [](int64_t in_features, Sizes cutoffs, double div_value) {
    return nn::adaptive::widths(in_features, cutoffs, div_value);
  });
  m.def("_adaptive_loss",
        [](const Tensor& input, const Tensor& target, Sizes cutoffs, const nb::callable& scores) {
          return nn::adaptive::loss(input, target, cutoffs, TensorFunction{kPart, scores});
        });
  m.def("_adaptive_log_prob", [](const Tensor& input, Sizes cutoffs, const nb::callable& scores) {
    return nn::adaptive::log_prob(input, cutoffs, TensorFunction{kPart, scores});
  });
  m.def("_adaptive_predict", [](const Tensor& input, Sizes cutoffs, const nb::callable& scores) {
    return nn::adaptive::predict(input, cutoffs, TensorFunction{kPart, scores});
  });
}

}  // namespace

ANDON_PYTHON_SECTION(nn, m) {
  define_init(m);
  define_adaptive(m);
  m.def("_init_bilinear", nn::formulas::init_bilinear, nb::arg("weight"), nb::arg("bias").none());

  m.def("_zero_grad", [](Tensors parameters, bool set_to_none) {
    nn::utils::zero_grad(parameters, set_to_none);
    if (!set_to_none) return;
    for (const Tensor& parameter : parameters) forget_grad_object(parameter);
  });
  m.def("_total_norm", over_list(nn::utils::get_total_norm));
  m.def("_clip_grads_with_norm", over_list(nn::utils::clip_grads_with_norm_));
  m.def("_clip_grad_value", over_list(nn::utils::clip_grad_value_));
  m.def("_parameters_to_vector", over_list(nn::utils::parameters_to_vector));
  m.def("_vector_to_parameters", [](const Tensor& vector, Tensors parameters) {
    nn::utils::vector_to_parameters(vector, parameters);
  });

  m.def("_weigh_losses", nn::formulas::weigh_losses);
  m.def("_kl_div_per_sample", nn::formulas::kl_div_per_sample);
  m.def("_triplet_loss", triplet_loss_by);
  m.def("_embedding_bag", embedding_bag, nb::arg("input"), nb::arg("weight"),
        nb::arg("offsets").none(), nb::arg("max_norm").none(), nb::arg("norm_type"),
        nb::arg("scale_grad_by_freq"), nb::arg("mode"), nb::arg("sparse"),
        nb::arg("per_sample_weights").none(), nb::arg("include_last_offset"),
        nb::arg("padding_idx").none());
  m.def("_draw_singular_vectors", nn::formulas::draw_singular_vectors);
  m.def("_refine_singular_vectors", nn::formulas::refine_singular_vectors);
  m.def("_spectral_normalize", nn::formulas::spectral_normalize);
  m.def(
      "_normalize",
      [](const Tensor& input, double p, Sizes dims, double eps, const Tensor& out) {
        const ReleaseGilFor released(input.numel());
        return nn::formulas::normalize(input, p, dims, eps, out);
      },
      nb::arg("input"), nb::arg("p"), nb::arg("dims"), nb::arg("eps"), nb::arg("out").none());
  m.def("_same_padding", [](Sizes kernel_size, Sizes dilation) {
    return nn::formulas::same_padding(kernel_size, dilation);
  });
  m.def("_output_padding_for", [](Sizes input_size, Sizes output_size, Sizes kernel_size,
                                  Sizes stride, Sizes padding, Sizes dilation) {
    return nn::formulas::output_padding_for(input_size, output_size, kernel_size, stride, padding,
                                            dilation);
  });
}

}  // namespace andon::python
