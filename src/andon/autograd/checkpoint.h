// Trading time for memory: a function's activations are dropped, and computed again in backward.
#pragma once

#include <functional>

#include "andon/autograd/node.h"

namespace andon::autograd {

struct CheckpointOptions {
  /// Runs the function without recording, and differentiates it in a pass of its own. That works
  /// only under a plain `backward`, and only if one of the inputs requires grad.
  bool use_reentrant = false;
  /// The second run draws the same numbers from the default generator, and leaves it as it was.
  bool preserve_rng_state = true;
  /// The second run is ended, by an exception, as soon as it has made all that backward needs.
  bool early_stop = true;
  /// Compares the shape, dtype and device of each recomputed tensor with the first run's.
  bool check_determinism = true;
  /// A `CheckpointError` lists the nodes that saved tensors in each run.
  bool debug = false;
};

/// The second run of a function did not save what the first one did.
class ANDON_API CheckpointError : public Error {
 public:
  explicit CheckpointError(std::string message) : Error(ErrorKind::Runtime, std::move(message)) {}
};

/// Returns `function(inputs)`, keeping only `inputs` for backward, which calls `function` again in
/// the same autocast state. What `function` refers to must therefore live as long as the graph.
ANDON_API variable_list checkpoint(std::function<variable_list(const variable_list&)> function,
                                   const variable_list& inputs,
                                   const CheckpointOptions& options = {});

/// For a function of one tensor, such as a module.
ANDON_API Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input,
                            const CheckpointOptions& options = {});

}  // namespace andon::autograd
