#include "andon/core/platform/cgroup.h"

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace andon::platform {
namespace {

std::optional<int> quota_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  // Version 2 writes "max" for no limit, which fails to parse; version 1 writes -1.
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, 1 << 20));
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::string& root, const std::string& membership) {
  std::optional<int> limit;
  std::ifstream groups(membership);
  for (std::string line; std::getline(groups, line);) {
    // Each line is "id:controllers:path"; version 2 names no controllers.
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (first == std::string::npos || second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    const bool unified = controllers == ",,";
    if (!unified && controllers.find(",cpu,") == std::string::npos) continue;
    const std::string mount = unified ? root : root + "/cpu";
    for (std::string path = line.substr(second + 1);; path.resize(path.rfind('/'))) {
      if (const auto quota = quota_in(mount + path))
        limit = std::min(*quota, limit.value_or(*quota));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return limit;
}

}  // namespace andon::platform
