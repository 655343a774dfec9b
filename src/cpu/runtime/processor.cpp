// Asks the processor which optional instructions it has.
#include "cpu/runtime/processor.hpp"

#ifdef __x86_64__
#include <cpuid.h>

#include <algorithm>
#include <array>
#endif

namespace transom::cpu {

#ifdef __x86_64__
namespace {

struct Feature {
  std::string_view name;
  bool is_present;
};

/// Clang's __builtin_cpu_supports did not always know it.
bool has_f16c() {
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

// The built-in takes only a literal. It also checks that the system saves the wider registers.
#define TRANSOM_HAS(name) (__builtin_cpu_supports(name) != 0)

auto find_features() {
  __builtin_cpu_init();
  // Compilers take SSE3 to come with SSSE3, and POPCNT with SSE4.2.
  return std::to_array<Feature>({
      {"sse2", TRANSOM_HAS("sse2")},
      {"ssse3", TRANSOM_HAS("ssse3") && TRANSOM_HAS("sse3")},
      {"sse4.1", TRANSOM_HAS("sse4.1")},
      {"sse4.2", TRANSOM_HAS("sse4.2") && TRANSOM_HAS("popcnt")},
      {"avx", TRANSOM_HAS("avx")},
      {"avx2", TRANSOM_HAS("avx2")},
      {"bmi", TRANSOM_HAS("bmi")},
      {"bmi2", TRANSOM_HAS("bmi2")},
      {"fma", TRANSOM_HAS("fma")},
      {"f16c", has_f16c()},
      {"avx512f", TRANSOM_HAS("avx512f")},
      {"evex512", TRANSOM_HAS("avx512f")},
      {"avx512cd", TRANSOM_HAS("avx512cd")},
      {"avx512vl", TRANSOM_HAS("avx512vl")},
      {"avx512dq", TRANSOM_HAS("avx512dq")},
      {"avx512bw", TRANSOM_HAS("avx512bw")},
  });
}

#undef TRANSOM_HAS

}  // namespace

bool processor_has(std::string_view name) {
  static const auto kFeatures = find_features();
  return std::ranges::any_of(
      kFeatures, [&](const Feature& each) { return each.name == name && each.is_present; });
}
#else
bool processor_has(std::string_view /*name*/) { return false; }
#endif

}  // namespace transom::cpu
