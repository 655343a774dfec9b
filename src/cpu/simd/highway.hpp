// Highway's configuration. Include this before any of its headers.
//
// A source file of routines is compiled once per target, into a namespace of that target's name.
// TRANSOM_DISPATCH picks among the copies: Highway's own dispatch would need its library.
#pragma once

#include <array>
#include <cstddef>

#include "cpu/runtime/simd_target.hpp"

// Its assertions, which Debug and sanitizer builds switch on, would need its library too.
#define HWY_IS_DEBUG_BUILD 0

// The routines keep vectors in arrays and structs, which scalable targets such as SVE forbid.
#define HWY_BROKEN_EMU128 0
#if defined(__x86_64__)
// No routine needs these, and some virtual machines hide them.
#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLED_TARGETS (~(HWY_EMU128 | HWY_SSE4 | HWY_AVX2 | HWY_AVX3))
#elif defined(__aarch64__)
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_COMPILE_ONLY_STATIC
// Without run-time detection Highway adds no target attribute, which would stop inlining.
#define TOOLCHAIN_MISS_SYS_AUXV_H
#else
#define HWY_COMPILE_ONLY_EMU128
#endif

/// The copies of `function`, in the order of Target. Those that were not compiled are null.
#define TRANSOM_COPIES(function)                                                          \
  std::array<decltype(&HWY_STATIC_DISPATCH(function)), 4> {                               \
    &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_SSE4(function), HWY_CHOOSE_AVX2(function), \
        HWY_CHOOSE_AVX3(function)                                                         \
  }

#define TRANSOM_DISPATCH(function) \
  TRANSOM_COPIES(function)[static_cast<std::size_t>(active_target())]
