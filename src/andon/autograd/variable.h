// A tensor's place in the graph, and how ops record it.
#pragma once

#include <memory>

#include "andon/autograd/node.h"

namespace andon::autograd {

inline bool wants_grad(const Tensor& input) { return input.defined() && input.requires_grad(); }
inline bool wants_grad(TensorList inputs) {
  for (const Tensor& input : inputs) {
    if (wants_grad(input)) return true;
  }
  return false;
}

/// Where the gradient of `tensor` goes; invalid if it is undefined or wants none.
ANDON_API Edge gradient_edge(const Tensor& tensor);
ANDON_API void set_gradient_edge(const Tensor& tensor, Edge edge);

/// Makes `result` the next output of `node`. An integer or undefined one only takes up its slot.
ANDON_API void set_history(const Tensor& result, const std::shared_ptr<Node>& node);
ANDON_API void set_history(TensorList results, const std::shared_ptr<Node>& node);

/// Records that `node`, whose edge `self_edge` leads to `self`, has overwritten it. If `self` is a
/// view, it is the base that gets the new history.
ANDON_API void rebase_history(const Tensor& self, const std::shared_ptr<Node>& node,
                              size_t self_edge = 0);

/// Records that `result` is a view of `source`.
ANDON_API void mark_view(const Tensor& result, const Tensor& source,
                         ViewOrigin origin = ViewOrigin::Ordinary);
ANDON_API void mark_view(TensorList results, const Tensor& source);

/// A kernel's result is not a view, even if it was cut from a temporary.
inline void forget_base(const Tensor& result) {
  if (result.defined() && result.is_view()) result.impl().base = {};
}
inline void forget_base(TensorList results) {
  for (const Tensor& result : results) forget_base(result);
}

/// Throws if an in-place op may not write to `self`. `recording` says whether it will join the
/// graph.
ANDON_API void check_writable(const char* op, const Tensor& self, bool recording);

inline void bump_version(const Tensor& written) {
  if (written.defined()) written.impl().version().fetch_add(1, std::memory_order_relaxed);
}
inline void bump_version(TensorList written) {
  for (const Tensor& tensor : written) bump_version(tensor);
}

/// Cuts `tensor` out of the graph, in place.
ANDON_API void detach_in_place(const Tensor& tensor);

/// Assigns `.grad`, after checking that shape and dtype match. `grad` may be undefined.
ANDON_API void set_grad(const Tensor& tensor, const Tensor& grad);

/// The hooks on the gradient of `tensor` as it is now. Throws unless it requires grad.
ANDON_API GradientHooks& gradient_hooks(const Tensor& tensor);
/// The hooks that run after each update of a leaf's `.grad`, and are given the leaf.
ANDON_API GradientHooks& post_accumulate_hooks(const Tensor& leaf);

/// For a garbage collector: visits the hooks that would die with `tensor`, and returns its
/// `grad_fn` if that would too.
ANDON_API const Node* visit_owned_hooks(const Tensor& tensor,
                                        FunctionRef<void(const GradientHooks&)> visit);

}  // namespace andon::autograd
