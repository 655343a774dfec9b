#include "cpu/simd/gather.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/spread.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/gather-inl.hpp"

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

template <Rule kRule, class T, int kStride, int kCount>
HWY_NOINLINE HWY_FLATTEN void spread_as(const Gather& shared, const Pieces<kCount> pieces) {
  const Gather job = shared;  // Vector stores may alias anything, and would force reloads.
  const auto read = [&](const Target& from, int64_t at) HWY_ATTR -> Partial {
    const Floats gradient = load(static_cast<const T*>(job.source) + from.result + at);
    if constexpr (kRule == Rule::Sum) {
      return {hn::Div(gradient, hn::Set(kFloats, from.window.divisor)), hn::Zero(kLabels)};
    } else {
      Labels origin = hn::Set(kLabels, from.window.label);
      if (job.columns.origins != nullptr) origin = hn::Add(origin, load(job.columns.origins + at));
      const std::byte* const indices = job.indices + (from.index + at) * job.index_bytes;
      return {gradient, hn::Sub(get_indices(Whole(), indices, job.index_bytes), origin)};
    }
  };
  const auto write = [](Partial share, const Tap& tap, T* to) HWY_ATTR {
    if constexpr (kRule == Rule::Sum) {
      put_values<Rule::Sum>(Whole(), share.value, to);
    } else {
      const auto won = hn::RebindMask(kFloats, hn::Eq(share.label, hn::Set(kLabels, tap.label)));
      store_exact(hn::IfThenElseZero(won, share.value), to);
    }
  };
  for_each_line(job, [&](const Target& line) HWY_ATTR {
    for (int64_t at = 0; at < std::ssize(job.loops[2].reaches); ++at) {
      const Target from = line.plus(job.loops[2], at);
      const std::span<const Tap> all = job.shapes[from.window.shape];
      for (std::size_t first = 0; first < all.size(); first += kTapsAtOnce) {
        const std::span<const Tap> taps =
            all.subspan(first, std::min(kTapsAtOnce, all.size() - first));
        pieces.for_each([&](int64_t piece) HWY_ATTR {
          std::array<Partial, kCount * kStride> shares;
          unrolled<kCount>([&](int v) HWY_ATTR {
            const Partial share = read(from, piece + pieces[v]);
            unrolled<kStride>([&](int half) HWY_ATTR {
              shares[v * kStride + half] = kStride == 2 ? doubled(share, half) : share;
            });
          });
          T* const window = static_cast<T*>(job.result) + from.window.offset + kStride * piece;
          for (const Tap& tap : taps) {
            unrolled<kCount * kStride>([&](int v) HWY_ATTR {
              const int64_t lane = kStride * pieces[v / kStride] + v % kStride * kWidth;
              write(shares[v], tap, window + tap.offset + lane);
            });
          }
        });
      }
    }
  });
}

template <Rule kRule, class T>
void spread_by(const Gather& job) {
  if (job.from == From::Pairs) return spread_as<kRule, T, 2>(job, Pieces<2>(job.run));
  dispatch_pieces(job.run, [&](auto pieces) HWY_ATTR { spread_as<kRule, T, 1>(job, pieces); });
}

}  // namespace

void spread(const Gather& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    job.rule == Rule::Sum ? spread_by<Rule::Sum, T>(job) : spread_by<Rule::Match, T>(job);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::spread(const Gather& job) { TRANSOM_DISPATCH(spread)(job); }
#endif
