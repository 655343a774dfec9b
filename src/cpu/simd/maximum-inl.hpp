// The maximum of two vectors, with PyTorch's rule for ties and NaN.
#if defined(TRANSOM_CPU_SIMD_MAXIMUM_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SIMD_MAXIMUM_INL_HPP
#undef TRANSOM_CPU_SIMD_MAXIMUM_INL_HPP
#else
#define TRANSOM_CPU_SIMD_MAXIMUM_INL_HPP
#endif

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

/// Whether the earlier value stays, by PyTorch's rule: the first of equal values does, and a NaN
/// replaces anything.
template <class V>
HWY_INLINE auto holds(V earlier, V later) {
  if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
    return hn::AndNot(hn::Gt(later, earlier), hn::Eq(later, later));
  } else {
    return hn::Not(hn::Gt(later, earlier));
  }
}

template <class V>
HWY_INLINE V winner(V earlier, V later) {
  if constexpr (!std::is_floating_point_v<hn::TFromV<V>>) {
    return hn::Max(earlier, later);
  } else if constexpr (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128) {
    // x86's maximum gives its second operand for ties and NaN, and all ones is a NaN.
    return hn::Or(hn::Max(later, earlier), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(later)));
  } else {
    return hn::IfThenElse(holds(earlier, later), earlier, later);
  }
}

#if HWY_TARGET == HWY_AVX3
// Masking one instruction by the other saves a third to a half of them.
HWY_INLINE hn::Mask<Tag<float>> holds(Vector<float> earlier, Vector<float> later) {
  return {_mm512_mask_cmp_ps_mask(hn::Eq(later, later).raw, later.raw, earlier.raw, _CMP_NGT_UQ)};
}

HWY_INLINE Vector<float> winner(Vector<float> earlier, Vector<float> later) {
  return {_mm512_mask_max_ps(later.raw, hn::Eq(later, later).raw, later.raw, earlier.raw)};
}
#endif

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
