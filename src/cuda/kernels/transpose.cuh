// Transposes a batch of matrices through shared memory, so that loads and stores both go along
// rows.
#pragma once

#include "cuda/kernels/addressing.cuh"

namespace transom::cuda {

template <class Config>
class Transpose {
  using T = typename Config::Element;
  using Word = typename Pack<T, 1>::Word;

  // The source's tile. Both sides are powers of two.
  static constexpr unsigned kRows = Config::kRows;
  static constexpr unsigned kColumns = Config::kColumns;
  static constexpr int kTurns = kRows * kColumns / Config::kThreads;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const TransposeArguments& arguments) {
    int item = static_cast<int>(blockIdx.x);
    const int left = arguments.tiles_across.take(item) * kColumns;
    const int top = arguments.tiles_down.take(item) * kRows;
    const auto& [from, to] = arguments.sides;
    const T* const source =
        static_cast<const T*>(pointers.source) + item * from.item + top * from.row + left;
    T* const result = static_cast<T*>(pointers.result) + item * to.item + left * to.row + top;
    const auto exists = [&](int row, int column) {
      return (row < to.columns - top) & (column < from.columns - left);
    };

    wait_for_earlier_kernels();
    Word words[kTurns];
    for_each_place<kColumns>([&](int turn, int row, int column) {
      words[turn] = load_if<1>(exists(row, column), source + row * from.row + column).words[0];
    });
    for_each_place<kColumns>(
        [&](int turn, int row, int column) { shared(row, column) = words[turn]; });
    __syncthreads();
    for_each_place<kRows>([&](int /*turn*/, int column, int row) {
      const Pack<T, 1> pack{{shared(row, column)}};
      if (exists(row, column)) store(result + column * to.row + row, pack);
    });
  }

 private:
  TRANSOM_INLINE static Word& shared(int row, int column) {
    return reinterpret_cast<Word*>(shared_memory())[row * Config::kPitch + column];
  }

  /// Calls `visit(turn, line, position)` for the thread's share of a tile with lines of `kLength`.
  template <unsigned kLength, class Visit>
  TRANSOM_INLINE static void for_each_place(Visit visit) {
    TRANSOM_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
      const unsigned first = turn * Config::kThreads;
      visit(turn, first / kLength + threadIdx.x / kLength, first % kLength + threadIdx.x % kLength);
    }
  }
};

}  // namespace transom::cuda
