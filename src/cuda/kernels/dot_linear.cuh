// linear for any floating type, by fused multiply-adds. kSplit warps share a few weight rows.
#pragma once

#include "cuda/kernels/linear.cuh"

namespace transom::cuda {

template <class Config>
class DotLinear {
  using T = typename Config::Element;

  static constexpr int kPack = 16 / sizeof(T);
  static constexpr int kRows = Config::kRows;
  static constexpr int kTurns = Config::kTurnsInFlight;
  static constexpr int kTeams = Config::kThreads / 32 / Config::kSplit;
  static constexpr int kEach = Config::kFeatures / kTeams;
  static constexpr int kSums = kEach * kRows;
  static constexpr int kRound = Config::kSplit * 32 * kPack;
  // Where rows hold no whole packs, lanes take every 32nd element, so that their loads coalesce.
  static constexpr int kApart = Config::kRagged ? 32 : 1;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LinearArguments& arguments) {
    const LinearBlock<Config> block(pointers, arguments);
    const int warp = threadIdx.x / 32;
    const int first_feature = warp / Config::kSplit * kEach;
    Real<T> sums[kSums] = {};
    block.prefetch_weights();
    wait_for_earlier_kernels();

    const int start =
        warp % Config::kSplit * 32 * kPack + threadIdx.x % 32 * (kApart > 1 ? 1 : kPack);
    _Pragma("unroll 1") for (Long first = start; first < arguments.in_features;
                             first += kRound * kTurns) {
      const int left = block.left(first, kRound * kTurns);
      Pack<T, kPack> weights[kTurns][kEach];
      TRANSOM_UNROLL for (int at = 0; at < kTurns * kEach; ++at) {
        const int k = at / kEach * kRound;
        weights[at / kEach][at % kEach] = block.weights.template run<true, kApart>(
            first_feature + at % kEach, first + k, left - k);
      }
      TRANSOM_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
        TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
          const auto inputs = block.inputs.template run<false, kApart>(row, first + turn * kRound,
                                                                       left - turn * kRound);
          TRANSOM_UNROLL for (int at = 0; at < kEach * kPack; ++at) {
            Real<T>& sum = sums[row * kEach + at / kPack];
            sum =
                fused(widen(weights[turn][at / kPack][at % kPack]), widen(inputs[at % kPack]), sum);
          }
        }
      }
    }

    auto* const parts = reinterpret_cast<Real<T>(*)[kSums]>(shared_memory());
    add_across_warp<kSums, 16>(sums, parts[warp]);
    __syncthreads();
    block.write([&](int which, int row, int feature) {
      return parts[feature / kEach * Config::kSplit + which][row * kEach + feature % kEach];
    });
  }

 private:
  /// Lanes `kDistance` apart add up their sums. While there are several, each lane takes half of
  /// them, which saves most exchanges and pairs the same numbers.
  template <int kCount, int kDistance>
  TRANSOM_INLINE static void add_across_warp(Real<T> (&sums)[kSums], Real<T>* totals) {
    if constexpr (kDistance == 0) {
      if (threadIdx.x % greater(32 / kSums, 1) != 0) return;
      TRANSOM_UNROLL for (int at = 0; at < kCount; ++at) totals[at] = sums[at];
    } else if constexpr (kCount == 1) {
      sums[0] += from_lane_across(sums[0], kDistance);
      add_across_warp<1, kDistance / 2>(sums, totals);
    } else {
      constexpr int kHalf = kCount / 2;
      const bool upper = (threadIdx.x & kDistance) != 0;
      TRANSOM_UNROLL for (int at = 0; at < kHalf; ++at) {
        const Real<T> given = upper ? sums[at] : sums[kHalf + at];
        sums[at] = (upper ? sums[kHalf + at] : sums[at]) + from_lane_across(given, kDistance);
      }
      add_across_warp<kHalf, kDistance / 2>(sums, totals + (upper ? kHalf : 0));
    }
  }
};

}  // namespace transom::cuda
