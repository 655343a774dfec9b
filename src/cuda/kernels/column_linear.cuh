// linear for a transposed weight, whose output features lie side by side. A thread owns a pack of
// them, and the block's threads share out the input features.
#pragma once

#include "cuda/kernels/linear.cuh"

namespace transom::cuda {

template <class Config>
class ColumnLinear {
  using T = typename Config::Element;

  static constexpr int kRows = Config::kRows;
  static constexpr int kTurns = Config::kTurnsInFlight;
  static constexpr int kRun = 16 / sizeof(T);  // Input features that a thread takes in one turn.
  static constexpr int kEach = 16 / sizeof(Real<T>);
  static constexpr int kAcross = Config::kFeatures / kEach;
  static constexpr int kRound = Config::kThreads / kAcross * kRun;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LinearArguments& arguments) {
    const LinearBlock<Config> block(pointers, arguments);
    const int feature = threadIdx.x % kAcross * kEach;
    Real<T> sums[kRows][kEach] = {};
    wait_for_earlier_kernels();

    _Pragma("unroll 1") for (Long first = threadIdx.x / kAcross * kRun;
                             first < arguments.in_features; first += kRound * kTurns) {
      const int left = block.left(first, kRound * kTurns);
      Pack<T, kEach> weights[kTurns][kRun];
      TRANSOM_UNROLL for (int at = 0; at < kTurns * kRun; ++at) {
        const int k = at / kRun * kRound + at % kRun;
        weights[at / kRun][at % kRun] = load_features(block, feature, first + k, k < left);
      }
      TRANSOM_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
        TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
          const auto inputs = block.inputs.run(row, first + turn * kRound, left - turn * kRound);
          TRANSOM_UNROLL for (int at = 0; at < kRun * kEach; ++at) {
            Real<T>& sum = sums[row][at % kEach];
            sum =
                fused(widen(weights[turn][at / kEach][at % kEach]), widen(inputs[at / kEach]), sum);
          }
        }
      }
    }

    auto* const parts = reinterpret_cast<Real<T>(*)[kRows][Config::kFeatures]>(shared_memory());
    TRANSOM_UNROLL for (int at = 0; at < kRows * kEach; ++at) {
      Real<T> sum = sums[at / kEach][at % kEach];
      TRANSOM_UNROLL for (int lanes = 16; lanes >= kAcross; lanes /= 2) {
        sum += from_lane_across(sum, lanes);
      }
      if (threadIdx.x % 32 < kAcross)
        parts[threadIdx.x / 32][at / kEach][feature + at % kEach] = sum;
    }
    __syncthreads();
    block.write([&](int warp, int row, int at) { return parts[warp][row][at]; });
  }

 private:
  /// Zero for those that do not exist.
  TRANSOM_INLINE static Pack<T, kEach> load_features(const LinearBlock<Config>& block, int first,
                                                     Long k, bool exists) {
    const T* const address = block.weights.at(first, k);
    if constexpr (Config::kWeightsPack) {
      return load_if<kEach>(exists && block.weights.has(first), address);
    } else {
      Pack<T, kEach> pack{};
      TRANSOM_UNROLL for (int at = 0; at < kEach; ++at) {
        pack.set(at, exists && block.weights.has(first + at) ? address[at] : T{});
      }
      return pack;
    }
  }
};

}  // namespace transom::cuda
