// A stand-in for macOS on glibc: int64_t is long long, while ptrdiff_t and size_t stay long.
// It must come before any other header.
#pragma once

#define int64_t glibc_int64_t
#define uint64_t glibc_uint64_t
#include <stdint.h>
#include <sys/types.h>
#undef int64_t
#undef uint64_t

using int64_t = long long;
using uint64_t = unsigned long long;

#undef __INT64_C
#undef __UINT64_C
#define __INT64_C(digits) digits##LL
#define __UINT64_C(digits) digits##ULL

// These are precompiled with it, which saves most of the time.
#include <cmath>
#include <cstring>

#include "core/check.hpp"
#include "core/planned.hpp"
#include "cpu/axes.hpp"
#include "cpu/runtime/parallel.hpp"

static_assert(!std::is_same_v<std::int64_t, std::ptrdiff_t>);
static_assert(std::is_same_v<decltype(INT64_MAX), std::int64_t>);
