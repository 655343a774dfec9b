// The dot product of bfloat16 pairs, which has twice the throughput of float32 multiply-adds.
#if defined(TRANSOM_CPU_SIMD_PAIR_DOT_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SIMD_PAIR_DOT_INL_HPP
#undef TRANSOM_CPU_SIMD_PAIR_DOT_INL_HPP
#else
#define TRANSOM_CPU_SIMD_PAIR_DOT_INL_HPP
#endif

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3

/// Intel's processors have the instruction too, but it has been timed on AMD's only.
inline bool has_pair_dot() {
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
}

/// Takes subnormal numbers for zero. An intrinsic would need a SIMD target of its own.
HWY_INLINE Vector<float> add_pair_dots(Vector<float> a, Vector<float> b, Vector<float> sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}

#endif

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
