// Picks among the copies of a kernel that Highway compiles, one per instruction set.
//
// Highway serves as headers only. Its own dispatch would add a shared library with start-up work,
// and capping it would affect every other user of Highway in the process.
#pragma once

#include "andon/core/platform/cpu.h"

/// The entity `name` from the target namespace that `cpu_isa()` selects.
#if defined(__x86_64__) || defined(_M_X64)
#define ANDON_CPU_SELECT(name)                                  \
  (::andon::cpu_isa() == ::andon::CpuIsa::Avx512 ? N_AVX3::name \
   : ::andon::cpu_isa() == ::andon::CpuIsa::Avx2 ? N_AVX2::name \
                                                 : N_SSE4::name)
#else
#define ANDON_CPU_SELECT(name) HWY_STATIC_DISPATCH(name)
#endif
