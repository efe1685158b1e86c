#include "andon/core/error.h"

#include <atomic>
#include <cstdio>

namespace andon {
namespace {

void print_warning(const std::string& message) {
  std::fprintf(stderr, "andon warning: %s\n", message.c_str());
}

std::atomic<WarningHandler> warning_handler{print_warning};

}  // namespace

const char* Error::what() const noexcept { return message_.c_str(); }

void warn(const std::string& message) { warning_handler.load()(message); }

WarningHandler set_warning_handler(WarningHandler handler) {
  return warning_handler.exchange(handler != nullptr ? handler : print_warning);
}

void detail::throw_error(ErrorKind kind, const char* pattern, ArrayRef<FormatArg> args) {
  throw Error(kind, substitute(pattern, args));
}

}  // namespace andon
