// A default generator of a thread's own, so that its draws do not depend on other threads' timing.
#pragma once

#include "andon/core/generator.h"

namespace andon {

/// The generator that stands in for the default one on this thread, or null.
ANDON_API const Generator* thread_generator();

/// Makes `default_generator()` a fresh stream, on this thread and for a scope.
class ANDON_API ThreadGeneratorGuard {
 public:
  explicit ThreadGeneratorGuard(uint64_t seed);
  ThreadGeneratorGuard(const ThreadGeneratorGuard&) = delete;
  ThreadGeneratorGuard& operator=(const ThreadGeneratorGuard&) = delete;
  ~ThreadGeneratorGuard();

 private:
  Generator generator_;
  const Generator* previous_;
};

}  // namespace andon
