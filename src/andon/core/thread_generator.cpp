#include "andon/core/thread_generator.h"

#include <utility>

namespace andon {
namespace {

thread_local const Generator* installed = nullptr;

}  // namespace

const Generator* thread_generator() { return installed; }

ThreadGeneratorGuard::ThreadGeneratorGuard(uint64_t seed)
    : generator_(seed), previous_(std::exchange(installed, &generator_)) {}

ThreadGeneratorGuard::~ThreadGeneratorGuard() { installed = previous_; }

}  // namespace andon
