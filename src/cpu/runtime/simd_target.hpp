// The instruction sets that the SIMD routines are compiled for, and the one in use.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "cpu/runtime/processor.hpp"

namespace transom::cpu::simd {

/// The baseline is what the compiler targets anyway: NEON on Arm, and otherwise portable code.
enum class Target : int { Baseline, Sse4, Avx2, Avx512 };

std::string_view name_of(Target target);

/// Those that a processor can run, the best first: it has all that they were compiled with.
std::vector<Target> runnable_targets(HasFeature has = processor_has);

/// The best one, or that named by TRANSOM_CPU_TARGET. Throws ArgumentError for a wrong name.
Target active_target();

/// The size of a vector on the active target.
std::int64_t vector_bytes();

/// The float32 values in it.
inline std::int64_t float_lanes() { return vector_bytes() / 4; }

}  // namespace transom::cpu::simd
