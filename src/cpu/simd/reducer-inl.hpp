// The arithmetic of each Reducer on float32 lanes with int32 labels, and the loads and stores that
// take values and indices in and out of those lanes.
#if defined(TRANSOM_CPU_SIMD_REDUCER_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SIMD_REDUCER_INL_HPP
#undef TRANSOM_CPU_SIMD_REDUCER_INL_HPP
#else
#define TRANSOM_CPU_SIMD_REDUCER_INL_HPP
#endif

#include <bit>
#include <cstring>

#include "core/window.hpp"
#include "cpu/simd/lookahead.hpp"
#include "cpu/simd/maximum-inl.hpp"
#include "cpu/simd/reducer.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

using std::int32_t;
using Floats = Vector<float>;
using Labels = Vector<int32_t>;

inline constexpr Tag<float> kFloats;
inline constexpr Tag<int32_t> kLabels;
inline constexpr int64_t kWidth = kLanes<float>;

// Older targets gain too little from it for the time that it takes to compile.
inline constexpr bool kUnrollsFully = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES >= 32;

/// The fold of some taps. The compiler drops the label where a reducer makes no use of it.
struct Partial {
  Floats value;
  Labels label;
};

template <Reducer kReducer>
HWY_INLINE Floats identity() {
  return hn::Set(kFloats,
                 kReducer == Reducer::Max || kReducer == Reducer::ArgMax ? lowest<float>() : 0.0F);
}

HWY_INLINE Partial choose(hn::Mask<Tag<float>> mask, Partial yes, Partial no) {
  return {hn::IfThenElse(mask, yes.value, no.value),
          hn::IfThenElse(hn::RebindMask(kLabels, mask), yes.label, no.label)};
}

/// For the reducers without labels.
template <Reducer kReducer>
HWY_INLINE Floats join_values(Floats earlier, Floats later) {
  return kReducer == Reducer::Max ? winner(earlier, later) : hn::Add(earlier, later);
}

template <Reducer kReducer>
HWY_INLINE Partial join(Partial earlier, Partial later) {
  if constexpr (kReducer == Reducer::ArgMax) {
    return choose(holds(earlier.value, later.value), earlier, later);
  } else {
    return {join_values<kReducer>(earlier.value, later.value), earlier.label};
  }
}

/// Joins folds whose taps are interleaved, so that only their labels say which came first.
template <Reducer kReducer>
HWY_INLINE Partial merge(Partial a, Partial b) {
  if constexpr (kReducer == Reducer::ArgMax) {
    const auto is_in_order = hn::RebindMask(kFloats, hn::Lt(a.label, b.label));
    return join<kReducer>(choose(is_in_order, a, b), choose(is_in_order, b, a));
  } else {
    return join<kReducer>(a, b);
  }
}

HWY_INLINE Floats add_where(hn::Mask<Tag<float>> mask, Floats sum, Floats term) {
  // AVX-512 masks any instruction for free; elsewhere a blend is dearer than an AND.
  if constexpr (HWY_TARGET == HWY_AVX3) return hn::IfThenElse(mask, hn::Add(sum, term), sum);
  return hn::Add(sum, hn::IfThenElseZero(mask, term));
}

/// Like `load_alternate`, but the lanes may be out of order until they are `unwoven`. AVX2 crosses
/// the middle of a vector slowly, so it does that once for a whole fold.
template <class T>
HWY_INLINE Floats load_woven(const T* from, int parity) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (!std::is_same_v<T, BFloat16>) {
    const __m256 low = load(from).raw;
    const __m256 high = load(from + kWidth).raw;
    return {parity == 0 ? _mm256_shuffle_ps(low, high, 0x88) : _mm256_shuffle_ps(low, high, 0xDD)};
  }
#endif
  return load_alternate(from, parity);
}

/// It is its own inverse.
template <class T, class V>
HWY_INLINE V unwoven(V lanes) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (!std::is_same_v<T, BFloat16>) {
    const Labels quarters{_mm256_permute4x64_epi64(hn::BitCast(kLabels, lanes).raw, 0xD8)};
    return hn::BitCast(hn::DFromV<V>(), quarters);
  }
#endif
  return lanes;
}

template <class T>
HWY_INLINE Partial unwoven(Partial fold) {
  return {unwoven<T>(fold.value), unwoven<T>(fold.label)};
}

/// Calls `use(divide)`, where `divide(values, at)` divides by `divisor`, and also by the vector at
/// `columns + at` unless `columns` is null.
template <class Use>
HWY_INLINE void with_division(float divisor, const float* columns, const Use& use) {
  const Floats divisors = hn::Set(kFloats, divisor);
  const auto bits = std::bit_cast<std::uint32_t>(divisor);
  if (columns != nullptr) {
    use([&](Floats values, int64_t at)
            HWY_ATTR { return hn::Div(values, hn::Mul(divisors, load(columns + at))); });
  } else if ((bits & 0x807FFFFFU) == 0) {
    // For a power of two, a product is a much quicker quotient.
    const Floats factor = hn::Set(kFloats, std::bit_cast<float>(0x7F000000U - bits));
    use([&](Floats values, int64_t) HWY_ATTR { return hn::Mul(values, factor); });
  } else {
    use([&](Floats values, int64_t) HWY_ATTR { return hn::Div(values, divisors); });
  }
}

// In scratch memory, labels lie in the same array as their values, a fixed distance on.
HWY_INLINE Labels load_labels(const float* from) { return hn::BitCast(kLabels, load(from)); }
HWY_INLINE void store_labels(Labels labels, float* to) { store(hn::BitCast(kFloats, labels), to); }

/// One tap. With `kInherits`, its source has labels `labels_at` elements on.
template <bool kInherits, class T>
HWY_INLINE Partial read_tap(const T* from, int64_t labels_at, Labels label) {
  if constexpr (kInherits) {
    return {load(from), hn::Add(label, load_labels(from + labels_at))};
  } else {
    return {load(from), label};
  }
}

/// Copies fewer than 2 * `kMost` elements. A call of memcpy would spill every vector.
template <int kMost, class T>
HWY_INLINE void copy_few(const T* from, T* to, int64_t count) {
  if ((count & kMost) != 0) std::memcpy(to, from, kMost * sizeof(T));
  if constexpr (kMost > 1) copy_few<kMost / 2>(from + (count & kMost), to + (count & kMost), count);
}

/// The first `count` lanes, and zeros. Touches no memory past them.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, int64_t count) {
  if constexpr (HWY_TARGET == HWY_AVX3) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    std::array<hn::TFromD<D>, hn::MaxLanes(D())> lanes{};
    std::memcpy(lanes.data(), from, count * sizeof *from);
    return hn::LoadU(d, lanes.data());
  }
}

template <class D>
HWY_INLINE void store_first(hn::Vec<D> vector, D d, hn::TFromD<D>* to, int64_t count) {
  constexpr int kAll = hn::MaxLanes(D());
  if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::BlendedStore(vector, hn::FirstN(d, count), d, to);
  } else if (count == kAll) {
    hn::StoreU(vector, d, to);
  } else {
    std::array<hn::TFromD<D>, kAll> lanes;
    hn::StoreU(vector, d, lanes.data());
    copy_few<kAll / 2>(lanes.data(), to, count);
  }
}

/// Accesses whole vectors.
struct Whole {
  template <class D>
  static HWY_INLINE hn::Vec<D> get(D d, const void* from, int64_t lane = 0) {
    return hn::LoadU(d, static_cast<const hn::TFromD<D>*>(from) + lane);
  }
  template <class D>
  static HWY_INLINE void put(hn::Vec<D> vector, D d, void* to, int64_t lane = 0) {
    hn::StoreU(vector, d, static_cast<hn::TFromD<D>*>(to) + lane);
  }
};

/// Accesses only the first `count` of kWidth lanes, for a run that is shorter than a vector.
struct Short {
  int64_t count;

  template <class D>
  HWY_INLINE hn::Vec<D> get(D d, const void* from, int64_t lane = 0) const {
    return load_first(d, static_cast<const hn::TFromD<D>*>(from) + lane, from_lane(d, lane));
  }
  template <class D>
  HWY_INLINE void put(hn::Vec<D> vector, D d, void* to, int64_t lane = 0) const {
    store_first(vector, d, static_cast<hn::TFromD<D>*>(to) + lane, from_lane(d, lane));
  }
  template <class D>
  [[nodiscard]] HWY_INLINE int64_t from_lane(D d, int64_t lane) const {
    return core::clamped<int64_t>(count - lane, 0, hn::MaxLanes(d));
  }
};

template <class T, class Access>
HWY_INLINE Floats get_values(Access access, const T* from) {
  if constexpr (std::is_same_v<Access, Whole>) {
    return load(from);
  } else if constexpr (kIsHalf<T>) {
    return from_bits<T>(access.get(HalfBitsTag(), from));
  } else {
    return access.get(kFloats, from);
  }
}

template <Reducer kReducer, class T, class Access>
HWY_INLINE void put_values(Access access, Floats values, T* to) {
  constexpr bool kIsSum = kReducer == Reducer::Sum || kReducer == Reducer::Match;
  if constexpr (kIsSum) values = with_one_nan(values);
  if constexpr (std::is_same_v<T, BFloat16>) {
    // A maximum needs no rounding. Nor can rounding spoil that NaN, whose lower half is clear.
    access.put(upper_halves(kIsSum ? rounded_to_upper_half(values) : values), HalfBitsTag(), to);
  } else if constexpr (kIsHalf<T>) {
    access.put(to_bits<T>(values), HalfBitsTag(), to);
  } else {
    access.put(values, kFloats, to);
  }
}

/// The inverse of `load_alternate`, which for bfloat16 takes no shuffle either.
template <Reducer kReducer>
HWY_INLINE void put_alternate(Floats even, Floats odd, BFloat16* to) {
  const Tag<std::uint16_t> d;
  const auto bits = [](Floats values) HWY_ATTR {
    return hn::BitCast(Tag<std::uint32_t>(), kReducer == Reducer::Sum
                                                 ? rounded_to_upper_half(with_one_nan(values))
                                                 : values);
  };
  const auto lower = hn::BitCast(d, hn::ShiftRight<16>(bits(even)));
  store(hn::OddEven(hn::BitCast(d, bits(odd)), lower), reinterpret_cast<std::uint16_t*>(to));
}

/// Indices of `bytes` each. An int64 is cut to its lower half.
template <class Access>
HWY_INLINE Labels get_indices(Access access, const std::byte* from, int bytes) {
  if (bytes == 1) {
    return hn::PromoteTo(kLabels, access.get(hn::Rebind<std::uint8_t, Tag<float>>(), from));
  }
  if (bytes == 2) return hn::PromoteTo(kLabels, access.get(HalfBitsTag(), from));
  if (bytes == 4) return access.get(kLabels, from);
  const Tag<int64_t> wide;
  return hn::ConcatEven(kLabels, hn::BitCast(kLabels, access.get(wide, from, kWidth / 2)),
                        hn::BitCast(kLabels, access.get(wide, from)));
}

template <class Access>
HWY_INLINE void put_indices(Access access, Labels labels, std::byte* to, int bytes) {
  const hn::Rebind<std::uint8_t, Tag<float>> narrow;
  if (bytes == 1) return access.put(hn::DemoteTo(narrow, labels), narrow, to);
  if (bytes == 2) return access.put(hn::DemoteTo(HalfBitsTag(), labels), HalfBitsTag(), to);
  if (bytes == 4) return access.put(labels, kLabels, to);
  const Tag<int64_t> wide;
  const hn::Half<Tag<int32_t>> half;
  access.put(hn::PromoteTo(wide, hn::LowerHalf(half, labels)), wide, to);
  access.put(hn::PromoteTo(wide, hn::UpperHalf(half, labels)), wide, to, kWidth / 2);
}

/// Starts to fetch `bytes` of memory from `ahead` bytes past `at`. It need not exist.
HWY_INLINE void fetch_lines(const void* at, int64_t ahead, int64_t bytes = 1) {
  for (int64_t line = 0; line < bytes; line += 64) {
    Lookahead::fetch(reinterpret_cast<std::uintptr_t>(at) + ahead + line);
  }
}

/// Calls `use(T{})` for the element type of float32 or a half-precision dtype.
template <class Use>
void dispatch_element(DType dtype, const Use& use) {
  if (dtype == DType::Float16) return use(Float16{});
  dtype == DType::BFloat16 ? use(BFloat16{}) : use(float{});
}

template <Reducer kReducer>
using ReducerConstant = std::integral_constant<Reducer, kReducer>;

/// Calls `use` with the constant for Sum, Max or ArgMax.
template <class Use>
void dispatch_reducer(Reducer reducer, const Use& use) {
  if (reducer == Reducer::Sum) return use(ReducerConstant<Reducer::Sum>());
  reducer == Reducer::Max ? use(ReducerConstant<Reducer::Max>())
                          : use(ReducerConstant<Reducer::ArgMax>());
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
