// The routine of `max_gather`. It compares each reader's offset with the tap that lands on an
// input, and adds the gradients that match.
#include "cpu/gradient/max_gather_simd.hpp"

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gradient/max_gather_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pool/gather-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// The lanes whose offset is `label`, among those at `at` that are in the row.
template <bool kIsInside, class D>
HWY_INLINE hn::Mask<D> find(D lanes, const std::uint8_t* offsets, const std::uint8_t* outside,
                            int64_t at, int32_t label) {
  const hn::Rebind<std::uint8_t, D> d;
  auto bytes = hn::LoadU(d, offsets + at);
  if constexpr (!kIsInside) bytes = hn::Or(bytes, hn::LoadU(d, outside + at));
#if HWY_TARGET == HWY_AVX3
  // Here a mask has a bit for each lane of any size, so bytes need no widening.
  static_cast<void>(lanes);
  return {hn::Eq(bytes, hn::Set(d, static_cast<std::uint8_t>(label))).raw};
#else
  return hn::Eq(hn::PromoteTo(lanes, bytes), hn::Set(lanes, label));
#endif
}

/// With `kAlternates`, each two sums are the even and the odd elements of two vectors of bfloat16.
template <class T, int kCount, bool kAlternates = false>
class Gatherer {
 public:
  Gatherer(const MaxGather& job, Pieces<kCount> pieces) : job_(job), pieces_(pieces) {}

  HWY_INLINE void fill_pixels(const MaxGather::Row row) const {
    T* to = static_cast<T*>(row.result);
    int64_t output = 0;
    std::size_t phase = 0;
    for (int64_t x = 0; x < job_.pixels; ++x, to += job_.inner) {
      pieces_.for_each([&](int64_t piece) HWY_ATTR {
        const Sums sums = matching_sums(row, job_.phases[phase], output + piece);
        unrolled<kCount>([&](int v) HWY_ATTR {
          if constexpr (kAlternates) {
            if (v % 2 == 0)
              put_alternate<Reducer::Sum>(sums[v], sums[v + 1], to + piece + v * kWidth);
          } else {
            put_values<Reducer::Sum>(Whole(), sums[v], to + piece + pieces_[v]);
          }
        });
      });
      if (++phase == job_.phases.size()) phase = 0, output += job_.inner;
    }
  }

  /// The pieces count pairs of elements, from element `first`, which is 0 or 1.
  HWY_INLINE void fill_pairs(const MaxGather::Row row, int64_t first, int64_t piece) const {
    const Sums left = matching_sums(row, job_.phases[first], piece);
    const Sums right = matching_sums(row, job_.phases[1 - first], piece + first);
    unrolled<kCount>([&](int v) HWY_ATTR {
      T* const to = static_cast<T*>(row.result) + first + 2 * (piece + pieces_[v]);
      if constexpr (std::is_same_v<T, BFloat16>) {
        put_alternate<Reducer::Sum>(left[v], right[v], to);
      } else if constexpr (kIsHalf<T>) {
        hn::StoreInterleaved2(to_bits<T>(left[v]), to_bits<T>(right[v]), HalfBitsTag(),
                              reinterpret_cast<std::uint16_t*>(to));
      } else {
        hn::StoreInterleaved2(left[v], right[v], kFloats, to);
      }
    });
  }

 private:
  using Sums = std::array<Floats, kCount>;

  [[nodiscard]] HWY_INLINE Sums matching_sums(const MaxGather::Row& row, std::span<const Tap> taps,
                                              int64_t output) const {
    const bool is_inside = kUnrollsFully && output >= job_.inside.first &&
                           output + pieces_[kCount - 1] + kWidth <= job_.inside.last;
    return is_inside ? sum<true>(row, taps, output) : sum<false>(row, taps, output);
  }

  template <bool kIsInside>
  [[nodiscard]] HWY_INLINE Sums sum(const MaxGather::Row& row, std::span<const Tap> taps,
                                    int64_t output) const {
    Sums sums;
    unrolled<kCount>([&](int v) HWY_ATTR { sums[v] = hn::Zero(kFloats); });
    for (const MaxGather::Reader& reader : row.readers) {
      for (const Tap& tap : taps) {
        const auto* const gradients = static_cast<const T*>(reader.gradients);
        const auto won = [&](auto lanes, int64_t at) HWY_ATTR {
          return find<kIsInside>(lanes, reader.offsets, job_.outside, at, reader.label + tap.label);
        };
        unrolled<kCount>([&](int v) HWY_ATTR {
          if constexpr (kAlternates) {
            const Tag<std::uint16_t> d;
            const int64_t at = output + tap.offset + v / 2 * 2 * kWidth;
            const auto bits = load(reinterpret_cast<const std::uint16_t*>(gradients) + at);
            sums[v] = hn::Add(sums[v], alternate_of(hn::IfThenElseZero(won(d, at), bits), v % 2));
          } else {
            const int64_t at = output + tap.offset + pieces_[v];
            sums[v] =
                add_where(hn::RebindMask(kFloats, won(kLabels, at)), sums[v], load(gradients + at));
          }
        });
      }
    }
    return sums;
  }

  MaxGather job_;  // Vector stores may alias anything, and would force reloads.
  Pieces<kCount> pieces_;
};

template <class T, bool kAlternates = false, int kCount>
HWY_NOINLINE HWY_FLATTEN void gather_pixels(const MaxGather& job, const Pieces<kCount> pieces) {
  const Gatherer<T, kCount, kAlternates> gatherer(job, pieces);
  for (const MaxGather::Row& row : job.rows) gatherer.fill_pixels(row);
}

template <class T, int kCount>
HWY_NOINLINE HWY_FLATTEN void gather_pairs(const MaxGather& job, const Pieces<kCount> pieces) {
  const Gatherer<T, kCount> gatherer(job, pieces);
  const Gatherer<T, 1> odd_end(job, Pieces<1>(kWidth));
  const int64_t pixels = job.pixels;
  for (const MaxGather::Row& row : job.rows) {
    pieces.for_each([&](int64_t piece) HWY_ATTR { gatherer.fill_pairs(row, 0, piece); });
    if (pixels % 2 != 0) odd_end.fill_pairs(row, 1, pixels / 2 - kWidth);
  }
}

}  // namespace

void max_gather(const MaxGather& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    if constexpr (kUnrollsFully && std::is_same_v<T, BFloat16>) {
      if (job.inner % (4 * kWidth) == 0 || job.inner > 8 * kWidth)
        return gather_pixels<T, true>(job, Pieces<4>(job.inner));
    }
    if (job.inner > 1) {
      dispatch_pieces(job.inner, [&](auto pieces) HWY_ATTR { gather_pixels<T>(job, pieces); });
    } else {
      dispatch_pieces(job.pixels / 2, [&](auto pieces) HWY_ATTR { gather_pairs<T>(job, pieces); });
    }
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::max_gather(const MaxGather& job) { TRANSOM_DISPATCH(max_gather)(job); }
#endif
