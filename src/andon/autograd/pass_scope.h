// What a node may know about the backward pass that runs it. Private to this folder.
#pragma once

#include <utility>

namespace andon::autograd {

/// Lasts as long as a pass. A whole pass sends every gradient to its leaf's `.grad`, whereas others
/// aim at some inputs or have a sink.
class PassScope {
 public:
  explicit PassScope(bool whole) : previous_(std::exchange(whole_, whole)) {}
  PassScope(const PassScope&) = delete;
  PassScope& operator=(const PassScope&) = delete;
  ~PassScope() { whole_ = previous_; }

  /// Of the innermost pass on this thread.
  static bool is_whole() { return whole_; }

 private:
  static inline thread_local bool whole_ = true;
  bool previous_;
};

}  // namespace andon::autograd
