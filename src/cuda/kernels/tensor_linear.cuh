// linear for 16-bit types on tensor cores, with the weights as the tall operand. kSplit warps take
// turns along k. Each has a ring of turns on their way to shared memory, which costs no registers.
// Both operands are read 16 bytes a lane, which permutes k in the same way for both.
#pragma once

#include "cuda/kernels/linear.cuh"

namespace transom::cuda {

template <class Config>
class TensorLinear {
  using T = typename Config::Element;
  using Block = LinearBlock<Config>;
  using Run = Pack<T, 8>;

  static constexpr int kFeatures = Config::kFeatures;
  static constexpr int kWide = Config::kRows / 8;
  static constexpr int kTurn = 128;  // Elements of k.
  static constexpr int kSteps = kTurn / 32;
  static constexpr int kRound = kTurn * Config::kSplit;
  static constexpr int kSlots = Config::kTurnsInFlight;
  static constexpr bool kStreams = Config::kWeightsPack && kLoadsAligned;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LinearArguments& arguments) {
    const Block block(pointers, arguments);
    const int warp = threadIdx.x / 32;
    float sums[kWide][4] = {};
    block.prefetch_weights();
    wait_for_earlier_kernels();
    TRANSOM_UNROLL for (int i = 0; i < kSlots; ++i)
        start_turn(block, slot_of(warp, i), warp * kTurn + i * kRound);

    int number = 0;
    _Pragma("unroll 1") for (Long first = warp * kTurn; first < arguments.in_features;
                             first += kRound) {
      take_turn(block, slot_of(warp, number), first, sums);
      number = number + 1 == kSlots ? 0 : number + 1;
    }

    // Each warp leaves its sums in its own ring.
    const auto part = [](int which, int row, int feature) -> float& {
      return reinterpret_cast<float*>(slot_of(which, 0))[row * 20 + feature];
    };
    TRANSOM_UNROLL for (int at = 0; at < kWide * 4; ++at) {
      part(warp, at / 4 * 8 + threadIdx.x % 4 * 2 + at % 2, at % 4 / 2 * 8 + line()) =
          sums[at / 4][at % 4];
    }
    __syncthreads();
    block.write(part);
  }

 private:
  TRANSOM_INLINE static int line() { return threadIdx.x % 32 / 4; }

  TRANSOM_INLINE static T* slot_of(int warp, int number) {
    return reinterpret_cast<T*>(shared_memory()) + (warp * kSlots + number) * kFeatures * kTurn;
  }

  /// Odd rows swap their halves, so that a read uses all banks.
  TRANSOM_INLINE static T* place(T* slot, unsigned row, unsigned k) {
    return slot + row * kTurn + (k ^ row % 2 * 32);
  }

  TRANSOM_INLINE static Run read(T* slot, int first_row, int step) {
    return load<8, true>(place(slot, line(), step * 32 + threadIdx.x % 4 * 8) + first_row * kTurn);
  }

  /// For rows that cannot move in packs. Each load of the warp still covers adjacent elements.
  template <int kCount, class Rows>
  TRANSOM_INLINE static void gather(T* slot, const Rows& rows, int first_row, Long first,
                                    int left) {
    const int lane = threadIdx.x % 32;
    T values[kCount][kSteps];
    TRANSOM_UNROLL for (int at = 0; at < kCount * kSteps; ++at) {
      const int k = at % kSteps * 32 + lane;
      values[at / kSteps][at % kSteps] =
          load_if<1>(k < left, rows.at_or_before(first_row + at / kSteps, first + k))[0];
    }
    __syncwarp();
    TRANSOM_UNROLL for (int at = 0; at < kCount * kSteps; ++at) {
      place(slot, at / kSteps, at % kSteps * 32)[lane] = values[at / kSteps][at % kSteps];
    }
    __syncwarp();
  }

  TRANSOM_INLINE static void start_turn(const Block& block, T* slot, Long first) {
    if constexpr (kStreams) {
      const int k = threadIdx.x % 16 * 8;
      const int odd = threadIdx.x % 32 / 16;
      const int left = block.left(first, kTurn);
      if (left > 0) {
        const T* from = settled(block.weights.at(odd, first + k));
        TRANSOM_UNROLL for (int pair = 0; pair < kFeatures; pair += 2) {
          start_last_copy(place(slot, odd, k) + pair * kTurn, from,
                          k < left && block.weights.has(pair + odd));
          from += block.weights.at(2, 0) - block.weights.at(0, 0);
        }
      }
      end_copy_group();
    }
  }

  TRANSOM_INLINE static void take_turn(const Block& block, T* slot, Long first,
                                       float (&sums)[kWide][4]) {
    constexpr bool kGathersInputs = !kStreams && !decltype(block.inputs)::kStreams;
    const int left = block.left(first, kTurn);
    Run inputs[kWide][kSteps];
    TRANSOM_UNROLL for (int wide = 0; wide < kWide; ++wide) {
      if constexpr (kGathersInputs) gather<8>(slot, block.inputs, wide * 8, first, left);
      TRANSOM_UNROLL for (int step = 0; step < kSteps; ++step) {
        const int k = step * 32 + threadIdx.x % 4 * 8;
        inputs[wide][step] = kGathersInputs
                                 ? read(slot, 0, step)
                                 : block.inputs.run(wide * 8 + line(), first + k, left - k);
      }
    }
    if constexpr (kStreams) {
      wait_for_copy_groups<kSlots - 1>();
      __syncwarp();
    } else {
      gather<kFeatures>(slot, block.weights, 0, first, left);
    }
    TRANSOM_UNROLL for (int step = 0; step < kSteps; ++step) {
      const Run upper = read(slot, 0, step);
      const Run lower = kFeatures > 8 ? read(slot, 8, step) : Run{};
      TRANSOM_UNROLL for (int at = 0; at < 2 * kWide; ++at) {
        const int w = at / kWide * 2;
        const Run& run = inputs[at % kWide][step];
        multiply_tiles<kSame<T, BFloat16>>(
            sums[at % kWide],
            {upper.words[w], lower.words[w], upper.words[w + 1], lower.words[w + 1]},
            {run.words[w], run.words[w + 1]});
      }
    }
    __syncwarp();
    start_turn(block, slot, first + kSlots * kRound);
  }
};

}  // namespace transom::cuda
