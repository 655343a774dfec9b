// The passes of planes.cuh for the gradient of max pooling: along the depth, the height and then
// the width. Windows along a line whose winners lie at one position of it share that winner, and
// are neighbours. So a thread sums such gradients in a register, and leaves each sum at that
// position for the next pass, with the rest of the index.
#pragma once

#include "cuda/kernels/planes.cuh"
#include "cuda/kernels/pooling.cuh"

namespace transom::cuda {

template <class Config>
class ScatterPasses {
  using T = typename Config::Element;
  using Rest = unsigned short;
  // A flexible stub reads a whole batch however few windows a line has.
  static constexpr int kInFlight = Config::kFitted ? 8 : 4;

 public:
  TRANSOM_INLINE static void prepare(const PlaneLayout& layout, const Shape& /*shape*/) {
    clear<0>(layout);
  }

  template <int kPass>
  TRANSOM_INLINE static void run_pass(const PlaneLayout& layout, const Shape& /*shape*/,
                                      const Operands<Config>& operands) {
    const PlanePass& pass = layout.passes[kPass];
    if constexpr (kPass > 0) {
      clear<kPass>(layout);
      __syncthreads();
    }
    for_each_item<Config>(pass, [&](int number, int piece) {
      const int first = pass.results.first + piece * pass.share;
      const int count = lesser(pass.share, pass.results.last - first);
      if (count > 0) march<kPass>(layout, operands, line_of<Config>(pass, number), first, count);
    });
  }

 private:
  template <int kPass>
  TRANSOM_INLINE static void clear(const PlaneLayout& layout) {
    const PlanePass& pass = layout.passes[kPass];
    _Pragma("unroll 4") for (int at = threadIdx.x * 16; at < pass.to.bytes;
                             at += block_threads<Config>() * 16) {
      store<true>(cells_at<unsigned>(pass.to.at + at), Pack<unsigned, 4>{});
    }
  }

  /// A gradient, the position of its winner along the line, and the rest of its index.
  struct Share {
    float gradient;
    int position;
    int rest;
  };

  template <int kPass>
  TRANSOM_INLINE static Share read(const PlaneLayout& layout, const Operands<Config>& operands,
                                   const Line& line, int o) {
    const PlanePass& pass = layout.passes[kPass];
    const int at = line.from + o * pass.from.step;
    Share share{};
    if constexpr (kPass == 0) {
      share = {widen(operands.source[at]), static_cast<int>(operands.indices[at]) & 0x7fffffff};
    } else {
      share = {cells_at<float>(pass.from.at)[at],
               cells_at<Rest>(layout.passes[kPass - 1].extra_at)[at]};
    }
    if constexpr (kPass + 1 < Config::kPasses) {
      share.rest = pass.index_step.take(share.position);
    }
    if constexpr (Config::kIndexForm == IndexForm::Offsets) {
      share.position += window_origin<Config>(pass.axis, o);
    }
    return share;
  }

  /// Sums the gradients of `count` positions of a line, from `first` on.
  template <int kPass>
  TRANSOM_INLINE static void march(const PlaneLayout& layout, const Operands<Config>& operands,
                                   const Line& line, int first, int count) {
    constexpr int kWhole = AlongOf<Config, kPass>::kWhole;
    const PlanePass& pass = layout.passes[kPass];
    T* const results = operands.result + line.to;
    float* const sums = cells_at<float>(pass.to.at) + line.to;
    Rest* const rests = cells_at<Rest>(pass.extra_at) + line.to;
    float sum = 0;
    int winner = -1;
    const auto run_batch = [&](int from, int end) {
      Share shares[kInFlight];
      TRANSOM_UNROLL for (int i = 0; i < kInFlight; ++i) {
        shares[i] = read<kPass>(layout, operands, line, lesser(from + i, end - 1));
      }
      TRANSOM_UNROLL for (int i = 0; i < kInFlight; ++i) {
        if (i > 0 && from + i >= end) break;
        const auto [gradient, position, rest] = shares[i];
        // Where the pass before left nothing, there is a zero and an index that means nothing.
        const bool counts = kPass == 0 || gradient != 0;
        sum = (counts && position != winner ? 0 : sum) + gradient;
        winner = counts ? position : winner;
        const bool goes_on = kPass == 0 && i + 1 < kInFlight && from + i + 1 < end &&
                             shares[(i + 1) % kInFlight].position == position;
        const int to = position * pass.to.step;
        if (!(counts & !goes_on & within(position - first, count))) continue;
        if constexpr (kPass + 1 == Config::kPasses) {
          results[to] = narrow<T>(sum);
        } else {
          sums[to] = sum;
          rests[to] = static_cast<Rest>(rest);
        }
      }
    };
    if constexpr (kWhole > 0) {
      TRANSOM_UNROLL for (int from = 0; from < kWhole; from += kInFlight) run_batch(from, kWhole);
    } else {
      const int end = source_range<Config>(pass.axis, first + count - 1).last;
      _Pragma("unroll 1") for (int from = source_range<Config>(pass.axis, first).first; from < end;
                               from += kInFlight) {
        run_batch(from, end);
      }
    }
  }
};

template <class Config>
using PlanesScatter = Planes<Config, ScatterPasses<Config>>;

}  // namespace transom::cuda
