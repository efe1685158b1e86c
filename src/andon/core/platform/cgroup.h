// A container's CPU quota.
#pragma once

#include <optional>
#include <string>

#include "andon/core/platform/export.h"

namespace andon::platform {

/// The tightest quota, in whole CPUs rounded up, on the process's control group and its ancestors.
/// `root` is where the hierarchy is mounted, `membership` a file like /proc/self/cgroup.
ANDON_API std::optional<int> cgroup_cpu_limit(const std::string& root,
                                              const std::string& membership);

}  // namespace andon::platform
