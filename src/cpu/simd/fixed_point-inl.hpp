// The integer arithmetic of uint8 filtering.
#if defined(TRANSOM_CPU_SIMD_FIXED_POINT_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SIMD_FIXED_POINT_INL_HPP
#undef TRANSOM_CPU_SIMD_FIXED_POINT_INL_HPP
#else
#define TRANSOM_CPU_SIMD_FIXED_POINT_INL_HPP
#endif

#include <cstring>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE::fixed_point {

using Bytes = Vector<std::uint8_t>;
using Shorts = Vector<std::int16_t>;
using Sum = Vector<std::int32_t>;
/// As many sums as a vector has bytes.
using Sums = std::array<Sum, 4>;

/// A half, so that the final shift rounds.
HWY_INLINE Sum start(int shift) { return hn::Set(Tag<std::int32_t>(), (1 << shift) >> 1); }

HWY_INLINE Shorts weight_pair(const std::int16_t* weights) {
  std::int32_t pair = 0;
  std::memcpy(&pair, weights, sizeof pair);
  return hn::BitCast(Tag<std::int16_t>(), hn::Set(Tag<std::int32_t>(), pair));
}

/// Each lane of `pixels` holds two taps, as int16s.
HWY_INLINE Sum add_products(Sum sum, Bytes pixels, Shorts weights) {
  auto spill = hn::Zero(Tag<std::int32_t>());
  const auto products = hn::ReorderWidenMulAccumulate(
      Tag<std::int32_t>(), hn::BitCast(Tag<std::int16_t>(), pixels), weights, spill, spill);
  return hn::Add(sum, hn::RearrangeToOddPlusEven(products, spill));
}

/// Adds two taps to each sum. rounded() undoes the interleaving.
HWY_INLINE void add_rows(Sums& sums, Bytes first, Bytes second, Shorts weights) {
  const Tag<std::uint8_t> d;
  const Bytes lower = hn::InterleaveLower(d, first, second);
  const Bytes upper = hn::InterleaveUpper(d, first, second);
  sums[0] = add_products(sums[0], hn::InterleaveLower(d, lower, hn::Zero(d)), weights);
  sums[1] = add_products(sums[1], hn::InterleaveUpper(d, lower, hn::Zero(d)), weights);
  sums[2] = add_products(sums[2], hn::InterleaveLower(d, upper, hn::Zero(d)), weights);
  sums[3] = add_products(sums[3], hn::InterleaveUpper(d, upper, hn::Zero(d)), weights);
}

/// Saturates. Each 128-bit block of the result takes that block of the four sums, in turn.
HWY_INLINE Bytes rounded(const Sums& sums, int shift) {
  const auto shorts = [&](int quarter) HWY_ATTR {
    return hn::ReorderDemote2To(Tag<std::int16_t>(), hn::ShiftRightSame(sums[quarter], shift),
                                hn::ShiftRightSame(sums[quarter + 1], shift));
  };
#if HWY_TARGET == HWY_AVX3
  return Bytes{_mm512_packus_epi16(shorts(0).raw, shorts(2).raw)};
#elif HWY_TARGET == HWY_AVX2
  return Bytes{_mm256_packus_epi16(shorts(0).raw, shorts(2).raw)};
#else
  const hn::Half<Tag<std::uint8_t>> half;
  return hn::Combine(Tag<std::uint8_t>(), hn::DemoteTo(half, shorts(2)),
                     hn::DemoteTo(half, shorts(0)));
#endif
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE::fixed_point
HWY_AFTER_NAMESPACE();

#endif
