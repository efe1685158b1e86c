#include "andon/core/platform/cpu.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <string>
#include <string_view>
#include <thread>

#include "andon/core/error.h"
#include "andon/core/platform/cgroup.h"

namespace andon {
namespace {

CpuIsa detect_isa() {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (avx2) return avx512 ? CpuIsa::Avx512 : CpuIsa::Avx2;
#endif
  return CpuIsa::Baseline;
}

CpuIsa requested_isa() {
  const char* text = std::getenv("ANDON_CPU_ISA");
  if (text == nullptr || *text == '\0') return CpuIsa::Avx512;
  const std::string_view name = text;
  for (const CpuIsa isa : {CpuIsa::Baseline, CpuIsa::Avx2, CpuIsa::Avx512}) {
    if (name == cpu_isa_name(isa) || (isa == CpuIsa::Baseline && name == "baseline")) return isa;
  }
  ANDON_THROW(Value, "ANDON_CPU_ISA must be baseline, avx2 or avx512, got '{}'", name);
}

// Hyperthreads share their FMA units, so a second thread on a core only adds contention.
int physical_cores_in_affinity() {
#if defined(__linux__)
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) {
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &mask)) continue;
      std::ifstream file(
          format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
      std::string siblings;
      cores.insert(file >> siblings ? siblings : std::to_string(cpu));
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

CpuIsa cpu_isa() {
  static const CpuIsa isa = std::min(detect_isa(), requested_isa());
  return isa;
}

const char* cpu_isa_name(CpuIsa isa) {
  if (isa == CpuIsa::Avx512) return "avx512";
  if (isa == CpuIsa::Avx2) return "avx2";
#if defined(__x86_64__)
  return "sse4";
#else
  return "neon";
#endif
}

namespace platform {

int usable_cores() {
  const int cores = std::max(1, physical_cores_in_affinity());
  return std::min(cores, cgroup_cpu_limit("/sys/fs/cgroup", "/proc/self/cgroup").value_or(cores));
}

void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void on_fork(void (*prepare)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(prepare, in_parent, in_child);
}

}  // namespace platform
}  // namespace andon
