// Working on all of a model's gradients or parameters at once.
#pragma once

#include "andon/core/tensor.h"

namespace andon::nn::utils {

/// Drops every gradient, or detaches it and fills it with zeros.
ANDON_API void zero_grad(TensorList parameters, bool set_to_none = true);

/// The norm of all the tensors, as if they were one vector.
ANDON_API Tensor get_total_norm(TensorList tensors, double norm_type = 2,
                                bool error_if_nonfinite = false);
/// `clip_grad_norm_` for gradients whose norm is already known.
ANDON_API void clip_grads_with_norm_(TensorList parameters, double max_norm,
                                     const Tensor& total_norm);
/// Scales the gradients down to a total norm of `max_norm`. Returns the norm that they had.
ANDON_API double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type = 2,
                                 bool error_if_nonfinite = false);
/// Clamps every gradient to [-clip_value, clip_value].
ANDON_API void clip_grad_value_(TensorList parameters, double clip_value);

/// All elements, end to end.
ANDON_API Tensor parameters_to_vector(TensorList parameters);
/// Makes each parameter a view of its part of `vector`.
ANDON_API void vector_to_parameters(const Tensor& vector, TensorList parameters);

}  // namespace andon::nn::utils
