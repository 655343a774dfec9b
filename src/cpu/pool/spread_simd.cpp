// The routine for the gradients of `pixelwise`: it writes each output's share to its window.
#include "cpu/pool/gather_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/spread_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pool/gather-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

// A piece is written to this many taps in turn. More streams of stores would outrun the
// prefetchers.
constexpr std::size_t kTapsAtOnce = 8;

/// The lower or upper half of the lanes, each twice. A pair's second label is counted from 1.
HWY_INLINE Partial doubled(Partial shares, int half) {
  const Labels lanes = hn::Iota(kLabels, half * kWidth);
  const auto sources = hn::IndicesFromVec(kFloats, hn::ShiftRight<1>(lanes));
  const Floats labels = hn::TableLookupLanes(hn::BitCast(kFloats, shares.label), sources);
  return {hn::TableLookupLanes(shares.value, sources),
          hn::Sub(hn::BitCast(kLabels, labels), hn::And(lanes, hn::Set(kLabels, 1)))};
}

/// Gives the outputs' gradients to the taps of their windows.
template <Reducer kReducer, class T, int kStride, int kCount>
class Spreader {
 public:
  Spreader(const Gather& job, Pieces<kCount> pieces) : job_(job), pieces_(pieces) {}

  HWY_INLINE void spread(const Target& from, std::span<const Tap> taps, int64_t piece) const {
    std::array<Partial, kCount> shares;
    unrolled<kCount>([&](int v) HWY_ATTR { shares[v] = read(from, piece + pieces_[v]); });
    if constexpr (kReducer == Reducer::Sum) {
      with_division(from.window.divisor, nullptr, [&](const auto& divide) HWY_ATTR {
        unrolled<kCount>([&](int v) HWY_ATTR { shares[v].value = divide(shares[v].value, 0); });
      });
    }
    T* const window = static_cast<T*>(job_.result) + from.window.offset + kStride * piece;
    for (const Tap& tap : taps) {
      if (job_.ahead != 0)
        fetch_lines(window + tap.offset, job_.ahead, kStride * kCount * kWidth * sizeof(T));
      unrolled<kCount>([&](int v) HWY_ATTR {
        write(shares[v], tap.label, window + tap.offset + kStride * pieces_[v]);
      });
    }
  }

 private:
  // Only what has been divided needs rounding.
  static constexpr Reducer kRounding = kReducer == Reducer::Sum ? Reducer::Sum : Reducer::Max;

  [[nodiscard]] HWY_INLINE Partial read(const Target& from, int64_t at) const {
    const Floats gradient = load(static_cast<const T*>(job_.source) + from.result + at);
    if constexpr (kReducer == Reducer::Sum) return {gradient, hn::Zero(kLabels)};
    Labels origin = hn::Set(kLabels, from.window.label);
    if (job_.columns.origins != nullptr) origin = hn::Add(origin, load(job_.columns.origins + at));
    const std::byte* const indices = job_.indices + (from.index + at) * job_.index_bytes;
    return {gradient, hn::Sub(get_indices(Whole(), indices, job_.index_bytes), origin)};
  }

  static HWY_INLINE Floats share_of(Partial share, int32_t label) {
    if constexpr (kReducer == Reducer::Sum) return share.value;
    const auto won = hn::RebindMask(kFloats, hn::Eq(share.label, hn::Set(kLabels, label)));
    return hn::IfThenElseZero(won, share.value);
  }

  static HWY_INLINE void write(Partial share, int32_t label, T* to) {
    if constexpr (kStride == 1) {
      put_values<kRounding>(Whole(), share_of(share, label), to);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      put_alternate<kRounding>(share_of(share, label), share_of(share, label + 1), to);
    } else {
      unrolled<2>([&](int half) HWY_ATTR {
        put_values<kRounding>(Whole(), share_of(doubled(share, half), label), to + half * kWidth);
      });
    }
  }

  Gather job_;  // Vector stores may alias anything, and would force reloads.
  Pieces<kCount> pieces_;
};

template <Reducer kReducer, class T, int kStride, int kCount>
HWY_NOINLINE HWY_FLATTEN void spread_as(const Gather& job, const Pieces<kCount> pieces) {
  const Spreader<kReducer, T, kStride, kCount> spreader(job, pieces);
  const Gather::Loop loop = job.loops[2];
  const auto shapes = job.shapes;
  for_each_line(job, [&](const Target& line) HWY_ATTR {
    for (int64_t at = 0; at < std::ssize(loop.reaches); ++at) {
      const Target from = line.plus(loop, at);
      for (std::span<const Tap> rest = shapes[from.window.shape]; !rest.empty();) {
        const std::span<const Tap> taps = rest.first(std::min(kTapsAtOnce, rest.size()));
        pieces.for_each([&](int64_t piece) HWY_ATTR { spreader.spread(from, taps, piece); });
        rest = rest.subspan(taps.size());
      }
    }
  });
}

template <Reducer kReducer, class T>
void spread_by(const Gather& job) {
  dispatch_pieces(job.run, [&](auto pieces) HWY_ATTR {
    job.from == From::Pairs ? spread_as<kReducer, T, 2>(job, pieces)
                            : spread_as<kReducer, T, 1>(job, pieces);
  });
}

}  // namespace

void spread(const Gather& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    job.reducer == Reducer::Sum ? spread_by<Reducer::Sum, T>(job)
                                : spread_by<Reducer::Match, T>(job);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::spread(const Gather& job) { TRANSOM_DISPATCH(spread)(job); }
#endif
