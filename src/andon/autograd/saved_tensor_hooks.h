// Deciding how tensors are kept between forward and backward.
#pragma once

#include <memory>
#include <utility>

#include "andon/autograd/node.h"
#include "andon/core/thread_state.h"

namespace andon::autograd {

/// What a node holds in place of a tensor, until it has run or its graph is dropped.
class ANDON_API PackedTensor {
 public:
  virtual ~PackedTensor() = default;
  /// The tensor's values. It may be asked any number of times. Autograd restores the history, but
  /// does not notice writes to a tensor that it has handed over.
  virtual Tensor unpack(const Node& owner) = 0;
};

class ANDON_API SavedTensorHooks {
 public:
  virtual ~SavedTensorHooks() = default;
  /// Called, with recording off, for each tensor that `owner` needs. It must not write to it.
  virtual std::shared_ptr<PackedTensor> pack(const Tensor& tensor, const Node& owner) = 0;
};

/// Installs hooks on this thread for a scope. Only the innermost ones apply; null means none.
class SavedTensorHooksGuard {
 public:
  explicit SavedTensorHooksGuard(SavedTensorHooks* hooks)
      : previous_(std::exchange(thread_state().saved_tensor_hooks, hooks)) {}
  SavedTensorHooksGuard(const SavedTensorHooksGuard&) = delete;
  SavedTensorHooksGuard& operator=(const SavedTensorHooksGuard&) = delete;
  ~SavedTensorHooksGuard() { thread_state().saved_tensor_hooks = previous_; }

 private:
  SavedTensorHooks* previous_;
};

}  // namespace andon::autograd
