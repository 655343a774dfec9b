// Chooses the SIMD target, from the processor's features and TRANSOM_CPU_TARGET.
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/runtime/simd_target.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace transom::cpu::simd::HWY_NAMESPACE {

std::int64_t vector_bytes() { return HWY_MAX_BYTES; }

/// What Highway lets the compiler use in this target's routines, separated by commas.
const char* features() {
#ifdef HWY_TARGET_STR
  return HWY_TARGET_STR;
#else
  return "";
#endif
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE

#if HWY_ONCE
#include <cstdlib>
#include <sstream>
#include <string>

#include "core/check.hpp"

namespace transom::cpu::simd {
namespace {

bool is_runnable(Target target, HasFeature has) {
  if (target == Target::Baseline) return true;
  const auto list = TRANSOM_COPIES(features)[static_cast<std::size_t>(target)];
  if (list == nullptr) return false;
  std::istringstream names(list());
  for (std::string name; std::getline(names, name, ',');) {
    if (!has(name)) return false;
  }
  return true;
}

Target choose_target() {
  const std::vector<Target> targets = runnable_targets();
  const char* wanted = std::getenv("TRANSOM_CPU_TARGET");  // NOLINT(concurrency-mt-unsafe)
  if (wanted == nullptr || *wanted == '\0') return targets.front();
  std::string names;
  for (const Target target : targets) {
    if (name_of(target) == wanted) return target;
    names += core::concat(names.empty() ? "" : ", ", name_of(target));
  }
  core::refuse("transom", "TRANSOM_CPU_TARGET must be one that this machine runs (", names,
               "), got '", wanted, "'");
}

}  // namespace

std::string_view name_of(Target target) {
  constexpr std::array kNames{HWY_ARCH_ARM_A64 ? "neon" : "portable", "sse4", "avx2", "avx512"};
  return kNames[static_cast<std::size_t>(target)];
}

std::vector<Target> runnable_targets(HasFeature has) {
  std::vector<Target> targets;
  for (const Target target : {Target::Avx512, Target::Avx2, Target::Sse4, Target::Baseline}) {
    if (is_runnable(target, has)) targets.push_back(target);
  }
  return targets;
}

Target active_target() {
  static const Target kTarget = choose_target();
  return kTarget;
}

std::int64_t vector_bytes() {
  static const std::int64_t kBytes = TRANSOM_DISPATCH(vector_bytes)();
  return kBytes;
}

}  // namespace transom::cpu::simd
#endif
