#include "andon/core/thread_state.h"

namespace andon {

// Behind a function, because Windows cannot export a thread-local variable.
ThreadState& thread_state() {
  static constinit thread_local ThreadState state;
  return state;
}

}  // namespace andon
