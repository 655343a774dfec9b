// The passes of planes.cuh for forward pooling. Maxima go along the width first, which meets ties
// in row-major order, and take two 16-bit channels or planes at once.
#pragma once

#include "cuda/kernels/planes.cuh"
#include "cuda/kernels/pooling.cuh"
#include "cuda/kernels/runs.cuh"

namespace transom::cuda {

/// What a pass folds, and how that goes to and from shared memory.
template <class Config, int kPass>
class PoolingCells {
  using T = typename Config::Element;
  using Index = typename Config::Index;
  static constexpr bool kIndexed = Config::kIndexForm != IndexForm::None;
  static constexpr bool kPaired = Config::kPairing != Pairing::None;
  static constexpr bool kIsLast = kPass + 1 == Config::kPasses;
  using Value = Either<kPaired, Pair<T>, float>;

 public:
  static constexpr bool kMax = Config::kReduction == Reduction::Max;
  using Cell = Either<kIndexed, Winner<Value>, Value>;

  TRANSOM_INLINE PoolingCells(const PlaneLayout& layout, const Shape& shape,
                              const Operands<Config>& operands)
      : layout_(layout), pass_(layout.passes[kPass]), shape_(shape), operands_(operands) {}

  TRANSOM_INLINE static Cell fold(Cell earlier, Cell later) {
    if constexpr (kMax) {
      return max_in_order(earlier, later);
    } else {
      return earlier + later;
    }
  }

  /// What changes nothing if it is folded in later.
  TRANSOM_INLINE static Cell padding() {
    if constexpr (kPaired) {
      return {Value{lowest<T>().bits * 0x10001U}};
    } else {
      return {kMax ? lowest<float>() : -0.0F};
    }
  }

  /// A winner's place gains `steps` along the axis.
  TRANSOM_INLINE Cell read(const Line& line, int position, int steps) const {
    const int at = line.from + position * pass_.from.step;
    Cell cell{};
    if constexpr (kPass > 0) {
      cell = bit_cast<Cell>(load<kWords, true>(cells_at<unsigned>(pass_.from.at) + at * kWords));
    } else if constexpr (kIndexed) {
      cell.value = source_at(at);
    } else {
      cell = source_at(at);
    }
    return moved(cell, steps);
  }

  TRANSOM_INLINE Window<int> window(int o) const {
    const BasicAxis<int> axis = specialised<Config>(pass_.axis);
    const Divisor outputs{static_cast<unsigned>(axis.out), pass_.out_magic, pass_.out_shift};
    return Config::kFitted ? core::window(axis, o) : pooling_window(axis, o, outputs);
  }

  TRANSOM_INLINE Cell moved(Cell cell, int steps) const {
    if constexpr (kIndexed) cell.place += steps * pass_.index_step.value * (kPaired ? 0x10001 : 1);
    return cell;
  }

  TRANSOM_INLINE void write(const Line& line, int o, Cell cell) const {
    const int at = line.to + o * pass_.to.step;
    if constexpr (!kMax && !Config::kOneDivisor) {
      cell = Mean<T>(divisor_of(specialised<Config>(pass_.axis), o, window(o).count)).of(cell);
    } else if constexpr (!kMax && kIsLast) {
      cell = mean_over<Config>(shape_, 1).of(cell);
    }
    if constexpr (!kIsLast) {
      store<true>(cells_at<unsigned>(pass_.to.at) + at * kWords,
                  bit_cast<Pack<unsigned, kWords>>(cell));
    } else if constexpr (kIndexed) {
      write_result(at, cell.value);
      write_index(at, cell.place);
    } else {
      write_result(at, cell);
    }
  }

 private:
  static constexpr int kWords = sizeof(Cell) / 4;

  /// From a plane to the other of its pair.
  TRANSOM_INLINE int half_of(const Staging& staging) const {
    return layout_.planes / 2 * staging.depth.value * staging.height.value * staging.pitch;
  }

  TRANSOM_INLINE Value source_at(int at) const {
    const T* const source = operands_.source;
    if constexpr (Config::kPairing == Pairing::Channels) {
      return {load<2>(source + 2 * at).words[0]};
    } else if constexpr (kPaired) {
      return {pick_bytes(source[at].bits, source[at + half_of(layout_.source)].bits, 0x5410)};
    } else {
      return widen(source[at]);
    }
  }

  template <class Element>
  TRANSOM_INLINE void write_pair(Element* elements, int at, Element low, Element high) const {
    if constexpr (Config::kPairing == Pairing::Channels) {
      store(elements + 2 * at, Pack<Element, 2>::of([&](int i) { return i == 0 ? low : high; }));
    } else {
      elements[at] = low;
      elements[at + half_of(layout_.result)] = high;
    }
  }

  TRANSOM_INLINE void write_result(int at, Value value) const {
    if constexpr (kPaired) {
      const auto halves = bit_cast<Pack<unsigned short, 2>>(value);
      write_pair(reinterpret_cast<unsigned short*>(operands_.result), at, halves[0], halves[1]);
    } else {
      operands_.result[at] = narrow<T>(value);
    }
  }

  TRANSOM_INLINE void write_index(int at, unsigned place) const {
    if constexpr (kPaired) {
      write_pair<Index>(operands_.indices, at, place & 0xffffU, place >> 16);
    } else {
      operands_.indices[at] = static_cast<Index>(place);
    }
  }

  const PlaneLayout& layout_;
  const PlanePass& pass_;
  const Shape& shape_;
  const Operands<Config>& operands_;
};

template <class Config>
class PoolingPasses {
  static constexpr bool kCountsTaps = Config::kIndexForm == IndexForm::Offsets;

 public:
  TRANSOM_INLINE static void prepare(const PlaneLayout& /*layout*/, const Shape& /*shape*/) {}

  template <int kPass>
  TRANSOM_INLINE static void run_pass(const PlaneLayout& layout, const Shape& shape,
                                      const Operands<Config>& operands) {
    using Work = AlongOf<Config, kPass>;
    const PlanePass& pass = layout.passes[kPass];
    const PoolingCells<Config, kPass> cells(layout, shape, operands);
    if constexpr (Work::kLength == 0) {
      using Cell = typename PoolingCells<Config, kPass>::Cell;
      for_each_result<Config, Work, Cell>(
          pass,
          [&](const Line* lines, int o, Cell* folded) {
            fold_window<Work::kCount>(cells, pass, lines, o, folded);
          },
          [&](const Line& line, int o, Cell cell) { cells.write(line, o, cell); });
    } else {
      for_each_item<Config>(pass, [&](int line, int piece) {
        const int first = pass.results.first + piece * pass.share;
        if (first < pass.results.last)
          fold_runs<Work>(cells, pass, line_of<Config>(pass, line), first);
      });
    }
  }

 private:
  template <int kLines, class Cells>
  TRANSOM_INLINE static void fold_window(const Cells& cells, const PlanePass& pass,
                                         const Line* lines, int o, typename Cells::Cell* folded) {
    const BasicAxis<int> axis = specialised<Config>(pass.axis);
    const Window<int> window = cells.window(o);
    const auto read = [&](int line, int tap) {
      const int position = window.start + tap * axis.dilation;
      return cells.read(lines[line], position, kCountsTaps ? window.skipped + tap : position);
    };
    TRANSOM_UNROLL for (int line = 0; line < kLines; ++line) folded[line] = read(line, 0);
    TRANSOM_UNROLL for (int tap = 1; tap < pass.taps; ++tap) {
      if (tap >= pass.fewest_taps && tap >= window.count) continue;
      TRANSOM_UNROLL for (int line = 0; line < kLines; ++line) {
        folded[line] = Cells::fold(folded[line], read(line, tap));
      }
    }
  }

  /// On a whole line the compiler knows which taps are padding, and leaves their folds out.
  template <class Cell>
  struct Tap {
    Cell cell;
    bool is_padding;
  };

  template <class Work, class Cells>
  TRANSOM_INLINE static void fold_runs(const Cells& cells, const PlanePass& pass, const Line& line,
                                       int first) {
    using Cell = typename Cells::Cell;
    using Windows = Run<Work::kLength, Work::kTaps, Work::kStride, false>;
    constexpr int kHop = Work::kLength * Work::kStride;
    constexpr int kReach = kHop - Work::kStride + Work::kTaps;
    // Neighbouring runs share taps, which stay in registers unless a run loops over them.
    constexpr bool kKeeps = Work::kTaps <= kLongestUnrolledCore;
    const BasicAxis<int>& axis = pass.axis;
    const int origin = first * Work::kStride - axis.pad_before;
    const auto read = [&](int distance) -> Tap<Cell> {
      const int position = origin + distance;
      if (Work::kWhole > 0 && !within(position, axis.in)) return {{}, true};
      // A maximum takes the first input for the padding before it, which would win a tie.
      const bool may_precede = !Config::kFitted || distance < axis.pad_before;
      const int inside = may_precede ? greater(position, 0) : position;
      const bool is_certain = Config::kFitted && distance < pass.certain;
      const bool exists =
          (is_certain || position < pass.sources.last) && (Cells::kMax || inside == position);
      return {exists ? cells.read(line, inside, inside) : Cells::padding(), false};
    };
    const auto fold = [](Tap<Cell> a, Tap<Cell> b) -> Tap<Cell> {
      return a.is_padding ? b : b.is_padding ? a : Tap<Cell>{Cells::fold(a.cell, b.cell), false};
    };
    Tap<Cell> kept[kKeeps ? (Work::kCount - 1) * kHop + kReach : 1];
    TRANSOM_UNROLL for (int run = 0; run < Work::kCount; ++run) {
      if constexpr (kKeeps) {
        TRANSOM_UNROLL for (int at = run == 0 ? 0 : kReach - kHop; at < kReach; ++at) {
          kept[run * kHop + at] = read(run * kHop + at);
        }
      }
      Tap<Cell> folded[Work::kLength];
      Windows::fold_windows(
          {}, 0, folded,
          [&](int from, int steps, bool /*wanted*/) {
            return kKeeps ? kept[run * kHop + steps] : read(run * kHop + from + steps);
          },
          fold);
      TRANSOM_UNROLL for (int at = 0; at < Work::kLength; ++at) {
        const int o = first + run * Work::kLength + at;
        const int start = o * Work::kStride - axis.pad_before;
        if (o < pass.results.last)
          cells.write(line, o, cells.moved(folded[at].cell, kCountsTaps ? -start : 0));
      }
    }
  }
};

template <class Config>
using PlanesPooling = Planes<Config, PoolingPasses<Config>>;

}  // namespace transom::cuda
