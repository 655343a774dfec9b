// Element types, and packs of them that move in one instruction. The stub that includes this
// defines kLoadsAligned and kStoresAligned: whether the buffers start on 16-byte boundaries.
#pragma once

#include "cuda/kernels/arguments.hpp"
#include "cuda/kernels/intrinsics.cuh"

#define TRANSOM_UNROLL _Pragma("unroll")

namespace transom::cuda {

using core::ceil_div;
using core::clamped;
using core::fused;
using core::greater;
using core::lesser;

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

template <bool kFirst, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Either = typename Choice<kFirst, A, B>::Type;

template <int kBytes>
using Bits =
    Either<kBytes == 1, unsigned char,
           Either<kBytes == 2, unsigned short, Either<kBytes == 4, unsigned, unsigned long long>>>;

template <class To, class From>
TRANSOM_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Half {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};

template <class T>
inline constexpr bool kIsShortFloat = kSame<T, Half> || kSame<T, BFloat16>;
template <class T>
inline constexpr bool kIsFloat = kIsShortFloat<T> || kSame<T, float> || kSame<T, double>;

/// The register type that holds any T exactly.
template <class T>
using Wide = Either<kIsShortFloat<T>, float, Either<(sizeof(T) < 4), int, T>>;
/// The type in which Ts are summed.
template <class T>
using Real = Either<kSame<T, double>, double, float>;

template <class T>
TRANSOM_INLINE Wide<T> widen(T value) {
  if constexpr (kSame<T, Half>) {
    return half_to_float(value.bits);
  } else if constexpr (kSame<T, BFloat16>) {
    return bit_cast<float>(static_cast<unsigned>(value.bits) << 16);
  } else {
    return value;
  }
}

/// Rounds to nearest, ties to even. The value must be in T's range.
template <class T, class From>
TRANSOM_INLINE T narrow(From value) {
  if constexpr (kSame<T, From>) {
    return value;
  } else if constexpr (kIsShortFloat<T>) {
    return {static_cast<unsigned short>(round_pair<kSame<T, BFloat16>>(value, 0))};
  } else if constexpr (kIsFloat<From> && !kIsFloat<T>) {
    return static_cast<T>(rintf(value));
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
TRANSOM_INLINE T negative_zero() {
  return bit_cast<T>(static_cast<Bits<sizeof(T)>>(kIsFloat<T> ? 1ULL << (8 * sizeof(T) - 1) : 0));
}

/// Minus infinity, or the least integer.
template <class T>
TRANSOM_INLINE T lowest() {
  if constexpr (kIsShortFloat<T>) {
    return {static_cast<unsigned short>(kSame<T, Half> ? 0xfc00 : 0xff80)};
  } else if constexpr (kIsFloat<T>) {
    return bit_cast<float>(0xff800000U);
  } else {
    return T(-1) > T(0) ? T(0) : static_cast<T>(1ULL << (8 * sizeof(T) - 1));
  }
}

/// N elements, held in whole registers so that narrow ones stay packed.
template <class T, int N>
struct Pack {
  static constexpr int kBytes = sizeof(T) * N;
  using Word = Bits<greater<int>(sizeof(T), 4)>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(T);
  static constexpr int kWords = (N + kPerWord - 1) / kPerWord;

  Word words[kWords];

  TRANSOM_INLINE T operator[](int at) const {
    return bit_cast<T>(static_cast<Bits<sizeof(T)>>(words[at / kPerWord] >> shift(at)));
  }

  /// Elements must be set in ascending order.
  TRANSOM_INLINE void set(int at, T value) {
    const Word bits = static_cast<Word>(bit_cast<Bits<sizeof(T)>>(value)) << shift(at);
    words[at / kPerWord] = at % kPerWord == 0 ? bits : words[at / kPerWord] | bits;
  }

  TRANSOM_INLINE static Pack filled(T value) {
    Pack pack;
    TRANSOM_UNROLL for (int at = 0; at < N; ++at) pack.set(at, value);
    return pack;
  }

  /// From `value(0)` to `value(N - 1)`, each narrowed to T.
  template <class Value>
  TRANSOM_INLINE static Pack of(Value value) {
    Pack pack;
    if constexpr (kIsShortFloat<T> && N > 1) {
      TRANSOM_UNROLL for (int at = 0; at < N; at += 2) {
        pack.words[at / 2] = round_pair<kSame<T, BFloat16>>(value(at), value(at + 1));
      }
    } else {
      TRANSOM_UNROLL for (int at = 0; at < N; ++at) pack.set(at, narrow<T>(value(at)));
    }
    return pack;
  }

 private:
  TRANSOM_INLINE static int shift(int at) { return at % kPerWord * 8 * sizeof(T); }
};

/// From the ints `value(0)` to `value(N - 1)`, each clamped to a byte.
template <int N, class Value>
TRANSOM_INLINE Pack<unsigned char, N> saturated(Value value) {
  Pack<unsigned char, N> pack;
  TRANSOM_UNROLL for (int at = 0; at < N; at += 4) {
    const unsigned upper = N > 2 ? saturate_pair(value(at + 2), value(at + 3), 0) : 0;
    pack.words[at / 4] = saturate_pair(value(at), N > 1 ? value(at + 1) : 0, upper);
  }
  return pack;
}

template <class T, int N>
struct alignas(lesser(Pack<T, N>::kBytes, 16)) AlignedPack {
  Pack<T, N> pack;
};

/// `address` lies a multiple of N elements from its buffer's start.
template <int N, bool kAligned = kLoadsAligned, class T>
TRANSOM_INLINE Pack<T, N> load(const T* address) {
  if constexpr (kAligned && sizeof(T) * N < 4) {
    return {{*reinterpret_cast<const Bits<sizeof(T) * N>*>(address)}};
  } else if constexpr (kAligned) {
    const AlignedPack<T, N> aligned = *reinterpret_cast<const AlignedPack<T, N>*>(address);
    return aligned.pack;
  } else {
    Pack<T, N> pack;
    TRANSOM_UNROLL for (int at = 0; at < N; ++at) pack.set(at, address[at]);
    return pack;
  }
}

template <int N, class T>
TRANSOM_INLINE Pack<T, N> load_if(bool wanted, const T* address, T otherwise = {}) {
  Pack<T, N> pack = Pack<T, N>::filled(otherwise);
  if (wanted) pack = load<N>(address);
  return pack;
}

template <bool kAligned = kStoresAligned, class T, int N>
TRANSOM_INLINE void store(T* address, const Pack<T, N>& pack) {
  if constexpr (kAligned && sizeof(T) * N < 4) {
    *reinterpret_cast<Bits<sizeof(T) * N>*>(address) = pack.words[0];
  } else if constexpr (kAligned) {
    *reinterpret_cast<AlignedPack<T, N>*>(address) = {pack};
  } else {
    TRANSOM_UNROLL for (int at = 0; at < N; ++at) address[at] = pack[at];
  }
}

/// Two elements of up to 16 bits, from constant places, in the halves of a word.
template <class T, int N>
TRANSOM_INLINE unsigned pair_from(const Pack<T, N>& a, int low, const Pack<T, N>& b, int high) {
  constexpr int kPerWord = Pack<T, N>::kPerWord;
  const unsigned first = a.words[low / kPerWord];
  const unsigned second = b.words[high / kPerWord];
  const bool together = &a == &b && low / kPerWord == high / kPerWord;
  low %= kPerWord;
  high %= kPerWord;
  if constexpr (sizeof(T) == 2) {
    if (together && low == 0 && high == 1) return first;
    return pick_bytes(first, second, 0x5410 + low * 0x22 + high * 0x2200);
  } else {
    if (together) return pick_bytes(first, 0, 0x4040 + low + high * 0x100);
    return pick_bytes(first, second, 0x5410 + low + high * 0x100) & (N > 1 ? 0x00ff00ffU : ~0U);
  }
}

/// The `value` of the lane whose number differs in the bit `distance`.
template <class T>
TRANSOM_INLINE T from_lane_across(const T& value, int distance) {
  auto words = bit_cast<Pack<unsigned, sizeof(T) / 4>>(value);
  TRANSOM_UNROLL for (unsigned& word : words.words) word = shuffle_across(word, distance);
  return bit_cast<T>(words);
}

/// Divides many sums by one count, without the division instruction's cost.
template <class T>
class Mean {
 public:
  TRANSOM_INLINE explicit Mean(Real<T> count)
      : count_(count), reciprocal_(reciprocal_of(static_cast<float>(count))) {}

  /// Within 1.5 units in the last place of a float.
  TRANSOM_INLINE Real<T> roughly_of(Real<T> sum) const {
    return kSame<T, double> ? sum / count_ : sum * reciprocal_;
  }

  TRANSOM_INLINE Real<T> of(Real<T> sum) const {
    const Real<T> rough = roughly_of(sum);
    if constexpr (kSame<T, double> || kIsShortFloat<T>) {
      return rough;
    } else {
      const float refined = fused(fused(-rough, count_, sum), reciprocal_, rough);
      return refined == refined ? refined : rough;  // Refining turns an infinity into NaN.
    }
  }

 private:
  /// The hardware's may be a unit off, and that of a constant is not. One step makes them agree.
  TRANSOM_INLINE static float reciprocal_of(float count) {
    const float rough = rough_reciprocal(count);
    return fused(fused(-count, rough, 1.0F), rough, rough);
  }

  Real<T> count_;
  float reciprocal_;
};

}  // namespace transom::cuda
