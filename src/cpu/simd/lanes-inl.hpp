// Loads and stores between any dtype's elements and the lanes that it is computed in.
#if defined(TRANSOM_CPU_SIMD_LANES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SIMD_LANES_INL_HPP
#undef TRANSOM_CPU_SIMD_LANES_INL_HPP
#else
#define TRANSOM_CPU_SIMD_LANES_INL_HPP
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "cpu/element.hpp"

// Unless a lambda is inlined early, GCC leaves what it captures in memory. But a sanitizer would
// take minutes over one function that holds a whole unrolled kernel.
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TRANSOM_EXPANDS 0
#define TRANSOM_INLINED HWY_ATTR __attribute__((noinline))
#else
#define TRANSOM_EXPANDS 1
#define TRANSOM_INLINED HWY_ATTR __attribute__((always_inline))
#endif

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

template <class T>
using Tag = hn::ScalableTag<Builtin<T>>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int64_t kLanes = HWY_MAX_BYTES / sizeof(Builtin<T>);

// Highway's emulated float16 conversions neither round nor keep infinities.
inline constexpr bool kHasFloat16Conversion = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES >= 32;

using HalfBitsTag = hn::Rebind<std::uint16_t, Tag<float>>;
using HalfTag = hn::Rebind<hwy::float16_t, Tag<float>>;

/// The vector forms of the conversions in element.hpp. Each 32-bit lane holds one half's bits.
HWY_INLINE Vector<float> widen(BFloat16 /*format*/, Vector<std::int32_t> bits) {
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(bits));
}

HWY_INLINE Vector<float> widen(Float16 /*format*/, Vector<std::int32_t> bits) {
  const Tag<std::int32_t> di;
  const Tag<float> df;
  const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
  const auto rebias = hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7BFF)),
                                     hn::Set(di, 0x70000000), hn::Set(di, 0x38000000));
  const auto subnormal = hn::Mul(hn::ConvertTo(df, magnitude), hn::Set(df, 0x1p-24F));
  const auto value =
      hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), hn::BitCast(di, subnormal),
                     hn::Add(hn::ShiftLeft<13>(magnitude), rebias));
  return hn::BitCast(df, hn::Or(value, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
}

/// To nearest even, unless it is a NaN with bits set in its lower half.
HWY_INLINE Vector<float> rounded_to_upper_half(Vector<float> value) {
  const Tag<std::uint32_t> du;
  const auto word = hn::BitCast(du, value);
  const auto down = hn::Add(word, hn::Set(du, 0x7FFF));
  if constexpr (HWY_TARGET == HWY_AVX3) {
    const auto is_odd = hn::TestBit(word, hn::Set(du, 0x10000));
    return hn::BitCast(Tag<float>(),
                       hn::IfThenElse(is_odd, hn::Add(word, hn::Set(du, 0x8000)), down));
  } else {
    const auto odd = hn::And(hn::ShiftRight<16>(word), hn::Set(du, 1));
    return hn::BitCast(Tag<float>(), hn::Add(down, odd));
  }
}

HWY_INLINE hn::Vec<HalfBitsTag> upper_halves(Vector<float> value) {
  const Tag<std::uint16_t> d;
  return hn::LowerHalf(HalfBitsTag(),
                       hn::ConcatOdd(d, hn::BitCast(d, value), hn::BitCast(d, value)));
}

HWY_INLINE Vector<std::int32_t> narrow(Float16 /*format*/, Vector<float> value) {
  const Tag<std::int32_t> di;
  const auto magnitude = hn::BitCast(di, hn::Abs(value));
  const auto odd = hn::And(hn::ShiftRight<13>(magnitude), hn::Set(di, 1));
  const auto normal = hn::ShiftRight<13>(hn::Add(hn::Sub(magnitude, hn::Set(di, 0x37FFF001)), odd));
  const auto subnormal =
      hn::Sub(hn::BitCast(di, hn::Add(hn::Abs(value), hn::Set(Tag<float>(), 0.5F))),
              hn::Set(di, 0x3F000000));
  auto half = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x38800000)), subnormal,
                             hn::Min(normal, hn::Set(di, 0x7C00)));
  const auto nan =
      hn::Or(hn::And(hn::ShiftRight<13>(magnitude), hn::Set(di, 0x1FF)), hn::Set(di, 0x7E00));
  half = hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7F800000)), nan, half);
  return hn::Or(half, hn::And(hn::ShiftRight<16>(hn::BitCast(di, value)), hn::Set(di, 0x8000)));
}

/// Which of two NaNs a sum keeps is up to the compiler, and differs between unrolled copies.
template <class V>
HWY_INLINE V with_one_nan(V sums) {
  const auto nan = hn::Set(hn::DFromV<V>(), std::numeric_limits<hn::TFromV<V>>::quiet_NaN());
  return hn::IfThenElse(hn::Eq(sums, sums), sums, nan);
}

#if HWY_TARGET == HWY_AVX3
HWY_INLINE Vector<float> with_one_nan(Vector<float> sums) {
  // A digit for each class of value: 3 gives both kinds of NaN the default one, and 0 keeps it.
  return {_mm512_fixupimm_ps(sums.raw, sums.raw, _mm512_set1_epi32(0x33), 0)};
}
#endif

HWY_INLINE hn::Vec<HalfBitsTag> load_bits(const void* from) {
  return hn::LoadU(HalfBitsTag(), static_cast<const std::uint16_t*>(from));
}

template <class T>
HWY_INLINE Vector<T> from_bits(hn::Vec<HalfBitsTag> bits) {
  if constexpr (std::is_same_v<T, Float16> && kHasFloat16Conversion) {
    return hn::PromoteTo(Tag<T>(), hn::BitCast(HalfTag(), bits));
  } else {
    return widen(T{}, hn::PromoteTo(Tag<std::int32_t>(), bits));
  }
}

template <class T>
HWY_INLINE Vector<T> load(const T* from) {
  if constexpr (kIsHalf<T>) {
    return from_bits<T>(load_bits(from));
  } else {
    return hn::LoadU(Tag<T>(), from);
  }
}

// One shuffle does the work of widening and shifting.
#if HWY_TARGET == HWY_AVX3
template <>
HWY_INLINE Vector<float> load(const BFloat16* from) {
  const auto sources = hn::ShiftLeft<16>(hn::Iota(Tag<std::int32_t>(), 0));
  const __m512i bits = _mm512_castsi256_si512(load_bits(from).raw);
  return {_mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, sources.raw, bits))};
}
#elif HWY_TARGET == HWY_AVX2
template <>
HWY_INLINE Vector<float> load(const BFloat16* from) {
  const Tag<std::uint8_t> bytes;
  const auto sources = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1,
                                         0xB0A, -1, 0xD0C, -1, 0xF0E);
  const auto twice = hn::LoadDup128(bytes, reinterpret_cast<const std::uint8_t*>(from));
  return {_mm256_castsi256_ps(_mm256_shuffle_epi8(twice.raw, sources))};
}
#endif

HWY_INLINE void store_bits(hn::Vec<HalfBitsTag> bits, void* to) {
  hn::StoreU(bits, HalfBitsTag(), static_cast<std::uint16_t*>(to));
}

template <class T>
HWY_INLINE hn::Vec<HalfBitsTag> to_bits(Vector<T> value) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto nan = hn::VecFromMask(Tag<T>(), hn::IsNaN(value));
    return upper_halves(hn::Or(rounded_to_upper_half(value), nan));
  } else if constexpr (kHasFloat16Conversion) {
    return hn::BitCast(HalfBitsTag(), hn::DemoteTo(HalfTag(), value));
  } else {
    return hn::DemoteTo(HalfBitsTag(), narrow(T{}, value));
  }
}

template <class T>
HWY_INLINE void store(Vector<T> value, T* to) {
  if constexpr (kIsHalf<T>) {
    store_bits(to_bits<T>(value), to);
  } else {
    hn::StoreU(value, Tag<T>(), to);
  }
}

template <class T>
HWY_INLINE void store_sum(Vector<T> sums, T* to) {
  // The conversion to bfloat16 gives only one NaN.
  store(std::is_same_v<T, BFloat16> ? sums : with_one_nan(sums), to);
}

/// The even or odd elements of a vector of bfloat16's bits.
HWY_INLINE Vector<float> alternate_of(Vector<std::uint16_t> bits, int parity) {
  const Tag<std::uint32_t> du;
  const auto pairs = hn::BitCast(du, bits);
  return hn::BitCast(Tag<float>(), parity == 0 ? hn::ShiftLeft<16>(pairs)
                                               : hn::And(pairs, hn::Set(du, 0xFFFF0000U)));
}

/// The even or odd elements of two vectors' worth, which for bfloat16 takes no shuffle.
template <class T>
HWY_INLINE Vector<T> load_alternate(const T* from, int parity) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return alternate_of(load(reinterpret_cast<const std::uint16_t*>(from)), parity);
  } else {
    const Vector<T> low = load(from);
    const Vector<T> high = load(from + kLanes<T>);
    return parity == 0 ? hn::ConcatEven(Tag<T>(), high, low) : hn::ConcatOdd(Tag<T>(), high, low);
  }
}

/// For values that were loaded from a T, and so need no rounding.
template <class T>
HWY_INLINE void store_exact(Vector<T> value, T* to) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    store_bits(upper_halves(value), to);
  } else {
    store(value, to);
  }
}

/// Calls `step(0)`, ..., `step(kCount - 1)` with no loop, so that arrays stay in registers.
template <int kCount, class Step>
HWY_INLINE void unrolled(const Step& step) {
#pragma GCC unroll 64
  for (int at = 0; at < kCount; ++at) step(at);
}

/// Calls `step` with each constant below `kCount`.
template <int kCount, class Step>
HWY_INLINE void with_constants(const Step& step) {
  [&]<int... kAt>(std::integer_sequence<int, kAt...>) TRANSOM_INLINED {
    (step(std::integral_constant<int, kAt>()), ...);
  }
  (std::make_integer_sequence<int, kCount>());
}

/// Like `unrolled`, but so early that an array which lives across loops and branches stays in
/// registers too. That needs `step` to be TRANSOM_INLINED.
template <int kCount, class Step>
HWY_INLINE void expanded(const Step& step) {
  // Instrumented or emulated, so many copies would take minutes to compile.
  if constexpr (!TRANSOM_EXPANDS || HWY_TARGET == HWY_EMU128) {
#pragma GCC unroll 1
    for (int at = 0; at < kCount; ++at) step(at);
  } else {
    with_constants<kCount>(step);
  }
}

/// Calls `step(at)` for pieces of `width` that cover [0, size). The last one steps back to overlap
/// its neighbour, so that nothing past the end is touched unless the size is less than one piece.
template <class Step>
HWY_INLINE void cover(int64_t size, int64_t width, const Step& step) {
  const int64_t last = size > width ? size - width : 0;
  for (int64_t at = 0; at < size; at += width) step(at < last ? at : last);
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
