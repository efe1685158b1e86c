#include "andon/core/determinism.h"

#include <atomic>

#include "andon/core/error.h"

namespace andon {
namespace {

std::atomic<bool> enabled{false};
std::atomic<bool> only_warn{false};
std::atomic<bool> fill_memory{true};
std::atomic<bool> cudnn_deterministic{false};

}  // namespace

void use_deterministic_algorithms(bool mode, bool warn_only) {
  enabled = mode;
  only_warn = warn_only;
}

bool are_deterministic_algorithms_enabled() { return enabled; }
bool is_deterministic_algorithms_warn_only_enabled() { return only_warn; }

void set_deterministic(bool mode) {
  use_deterministic_algorithms(mode);
  backends::cudnn::set_deterministic(mode);
}

void set_fill_uninitialized_memory(bool fill) { fill_memory = fill; }
bool fill_uninitialized_memory() { return fill_memory; }

void alert_nondeterministic(const char* op) {
  if (!enabled) return;
  const std::string message = format(
      "{}: there is no deterministic implementation, but use_deterministic_algorithms(True) is set",
      op);
  ANDON_CHECK(only_warn, "{}; pass warn_only=True to run it anyway", message);
  warn(message);
}

bool backends::cudnn::deterministic() { return cudnn_deterministic; }
void backends::cudnn::set_deterministic(bool mode) { cudnn_deterministic = mode; }

}  // namespace andon
