// Pooling with small windows. A thread owns a tile of outputs and a pack of channels. It loads
// each tap once, and folds width, then height, then depth, all in registers.
#pragma once

#include "cuda/kernels/hasty_max.cuh"
#include "cuda/kernels/slide.cuh"

namespace transom::cuda {

template <class Config>
class Strip {
  using T = typename Config::Element;
  using Index = typename Config::Index;
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;

  static constexpr bool kMax = Config::kReduction == Reduction::Max;
  static constexpr bool kIndexed = Config::kIndexForm != IndexForm::None;
  static constexpr bool kFlat = Config::kIndexForm == IndexForm::Flat;
  static constexpr bool kHasty = kMax && Config::kOverlaps && kCanHasten<T>;
  static constexpr int kTurns = Config::kTurns;
  static constexpr int kLanes = Config::kLanes;
  // A pair is two channels, or else two neighbouring outputs, or else half empty.
  static constexpr bool kPaired = kMax && kHasPairs && kIsShortFloat<T> && !kFlat;
  static constexpr bool kPairsOutputs = kPaired && Config::kPlanar && Width::kTile % 2 == 0;
  static constexpr int kPerValue = kPaired && (kLanes > 1 || kPairsOutputs) ? 2 : 1;
  static constexpr int kValues = ceil_div(kLanes, kPerValue);
  static constexpr int kPerRow = Width::kTile * kLanes / kPerValue;

  using Across = typename Width::template Every<kPairsOutputs ? 2 : 1>;
  using Value = Either<kPaired, Pair<T>, Either<kMax, Wide<T>, Real<T>>>;
  // A winner's place is its flat index, or its tap's number.
  using Cell = Either<kIndexed, Winner<Value>, Value>;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const StripArguments& arguments) {
    if (thread_number<Config, kTurns>() < arguments.items.count) take_turns<0>(pointers, arguments);
  }

 private:
  /// Turns past the end repeat the last tile. That is safe, as each corrects what it has written.
  TRANSOM_INLINE static int tile_number(const StripArguments& arguments, int turn) {
    const int number = thread_number<Config, kTurns>(turn);
    return turn == 0 ? number : lesser(number, arguments.items.count - 1);
  }

  /// Folds every turn's tile before it writes any, so that their loads overlap.
  template <int kTurn>
  TRANSOM_INLINE static void take_turns(const Pointers& pointers, const StripArguments& arguments) {
    Strip thread(pointers, arguments.shape,
                 locate_strip<Config>(arguments, tile_number(arguments, kTurn)));
    if constexpr (kTurn == 0) wait_for_earlier_kernels();
    Cell cells[Depth::kTile * Height::kTile * kPerRow];
    thread.fold_tile(cells);
    if constexpr (kTurn + 1 < kTurns) take_turns<kTurn + 1>(pointers, arguments);
    thread.write(cells);
    if constexpr (kHasty) {
      if (thread.watch_.saw_exception()) correct_tile(pointers, arguments, kTurn);
    }
  }

  TRANSOM_INLINE Strip(const Pointers& pointers, const Shape& shape, const Item& item)
      : pointers_(pointers),
        shape_(shape),
        item_(item),
        origin_{Depth::origin(item.at[kDepth]), Height::origin(item.at[kHeight]),
                Width::origin(item.at[kWidth])},
        source_(source_plane<Config>(pointers, shape, item.plane, item.pack * kLanes)) {}

  TRANSOM_INLINE static Cell fold(Cell earlier, Cell later) {
    if constexpr (kHasty) {
      return hasty_max(earlier, later);
    } else if constexpr (kMax) {
      return max_in_order(earlier, later);
    } else {
      return earlier + later;
    }
  }

  /// Folds in halves. The compiler then finds the parts that neighbouring windows have in common,
  /// and the order of a sum is the same for any tile.
  template <int kTaps, int kGap>
  TRANSOM_INLINE static Cell fold_window(const Cell* taps) {
    if constexpr (kTaps == 1) {
      return taps[0];
    } else {
      constexpr int kHalf = kTaps > 16 ? 16 : kTaps > 8 ? 8 : kTaps > 4 ? 4 : kTaps > 2 ? 2 : 1;
      return fold(fold_window<kHalf, kGap>(taps),
                  fold_window<kTaps - kHalf, kGap>(taps + kHalf * kGap));
    }
  }

  TRANSOM_INLINE static void move(Cell& cell, int places) {
    if constexpr (kIndexed) cell.place += places;
  }

  /// What a lattice point adds to a place. Padding stands for the first real tap after it, which
  /// gets the windows where nothing is higher.
  template <class Axis, int kAxis, int kRadix>
  TRANSOM_INLINE int place_of(int point) const {
    const int skipped = Axis::taps_skipped(origin_[kAxis], point);
    if constexpr (kFlat) {
      const int position = origin_[kAxis] + point * Axis::kUnit + skipped * Axis::kDilation;
      return kAxis == kWidth ? position : position * shape_.flat_step[kAxis];
    }
    const int second = kAxis == kWidth && kPairsOutputs
                           ? Axis::taps_skipped(origin_[kAxis] + Width::kStride, point)
                           : skipped;
    return (in_both_halves(point / Axis::kGap) + skipped + (kPaired ? second << 16 : 0)) * kRadix;
  }

  TRANSOM_INLINE static int in_both_halves(int place) { return place * (kPaired ? 0x10001 : 1); }

  /// Folds the windows of one axis over the N cells that `fetch(point, cells)` gives each point. At
  /// a stride of 1, maxima share work as van Herk's do: a window is a suffix of one block of taps
  /// and a prefix of the next. Cells stay in place, as copying arrays slows the compiler by a
  /// tenth.
  template <class Axis, int kAxis, int kRadix, int N, class Fetch>
  TRANSOM_INLINE void slide(Cell* results, Fetch fetch) const {
    constexpr int kTaps = Axis::kTaps;
    constexpr int kGap = Axis::kGap;
    constexpr int kNextTap = kGap * N;
    constexpr bool kShares = kMax && Axis::kTile > 1 && kTaps > 2 && Axis::kHop == 1;
    Cell points[Axis::kSpan * N];
    Cell prefixes[Axis::kSpan * N];
    TRANSOM_UNROLL for (int p = 0; p < Axis::kSpan; ++p) {
      fetch(p, points + p * N);
      const int place = place_of<Axis, kAxis, kRadix>(p);
      TRANSOM_UNROLL for (int i = 0; i < N; ++i) {
        const int at = p * N + i;
        move(points[at], place);
        if constexpr (kShares) {
          prefixes[at] =
              p / kGap % kTaps == 0 ? points[at] : fold(prefixes[at - kNextTap], points[at]);
        }
      }
    }
    if constexpr (kShares) {
      TRANSOM_UNROLL for (int p = Axis::kSpan - 1 - kGap; p >= 0; --p) {
        if (p / kGap % kTaps == kTaps - 1) continue;
        TRANSOM_UNROLL for (int i = 0; i < N; ++i) {
          const int at = p * N + i;
          points[at] = fold(points[at], points[at + kNextTap]);
        }
      }
    }

    TRANSOM_UNROLL for (int o = 0; o < Axis::kTile; ++o) {
      const int p = o * Axis::kHop;
      TRANSOM_UNROLL for (int i = 0; i < N; ++i) {
        const int at = p * N + i;
        Cell result = points[at];
        if constexpr (!kShares) {
          result = fold_window<kTaps, kNextTap>(points + at);
        } else if (p / kGap % kTaps != 0) {
          result = fold(result, prefixes[at + (kTaps - 1) * kNextTap]);
        }
        if constexpr (!kFlat) move(result, -in_both_halves(p / kGap * kRadix));
        results[o * N + i] = result;
      }
    }
  }

  TRANSOM_INLINE void fold_tile(Cell* tile) {
    const T* const corner = settled(source_.at(origin_[kDepth], origin_[kHeight], origin_[kWidth]));
    constexpr int kPerSlice = Height::kTile * kPerRow;
    slide<Depth, kDepth, Height::kTaps * Width::kTaps, kPerSlice>(tile, [&](int slice, Cell* rows) {
      const int z = slice * Depth::kUnit;
      slide<Height, kHeight, Width::kTaps, kPerRow>(rows, [&](int row, Cell* columns) {
        const int y = row * Height::kUnit;
        fold_row(columns, settled(source_.beside(corner, z, y, 0)),
                 Depth::has_input(origin_[kDepth], z, shape_.axes[kDepth].in) &
                     Height::has_input(origin_[kHeight], y, shape_.axes[kHeight].in));
      });
    });
  }

  TRANSOM_INLINE void fold_row(Cell* columns, const T* row, bool exists) {
    constexpr int kColumns = Config::kLoadColumns;
    constexpr int kStep = kColumns > 1 ? kColumns : Width::kUnit;
    constexpr int kLead = (kColumns - Width::kPad % kColumns) % kColumns;
    constexpr int kLoads = (kLead + (Width::kSpan - 1) * Width::kUnit) / kStep + 1;
    Pack<T, kColumns * kLanes> packs[kLoads];
    TRANSOM_UNROLL for (int i = 0; i < kLoads; ++i) {
      const int x = i * kStep - kLead;
      packs[i] = load_if<kColumns * kLanes>(
          exists & Width::has_input(origin_[kWidth], x, shape_.axes[kWidth].in),
          source_.beside(row, 0, 0, x), kMax ? lowest<T>() : T{});
      if constexpr (kHasty) {
        constexpr int kPerWord = lesser<int>(4 / sizeof(T), kColumns);
        TRANSOM_UNROLL for (int word = 0; word < packs[i].kWords; ++word) {
          const int column = x + (kColumns > 1 ? word * kPerWord : 0);
          if (Width::reads(column) || Width::reads(column + kPerWord - 1)) {
            watch_.look_at(packs[i].words[word]);
          }
        }
      }
    }
    slide<Across, kWidth, 1, kValues>(columns, [&](int point, Cell* cells) {
      const int column = kLead + point * Across::kUnit;
      const auto& pack = packs[column / kStep];
      TRANSOM_UNROLL for (int i = 0; i < kValues; ++i) {
        Value value;
        if constexpr (kPairsOutputs) {
          const int next = column + Width::kStride;
          value = {pair_from(pack, column % kStep, packs[next / kStep], next % kStep)};
        } else if constexpr (kPaired) {
          value = {pack.words[column % kStep / 2 + i] >> column % kStep % 2 * 16};
        } else {
          value = widen(pack[column % kStep + i]);
        }

        if constexpr (kIndexed) {
          cells[i] = {value, 0};
        } else {
          cells[i] = value;
        }
      }
    });
  }

  TRANSOM_INLINE static Value value_of(const Cell& cell) {
    if constexpr (kIndexed) {
      return cell.value;
    } else {
      return cell;
    }
  }

  /// Element `at` of a row of cells' values or places, in the low bits of a word.
  TRANSOM_INLINE static unsigned half_of(unsigned pair, int at) {
    return pair >> at % kPerValue * 16;
  }

  TRANSOM_INLINE void write(const Cell* cells) const {
    constexpr int kCount = Config::kStoreColumns * kLanes;
    const auto first_of = [](int slice, int row, int column) {
      return ((slice * Height::kTile + row) * Width::kTile + column) * kLanes;
    };
    const auto cell = [&](int at) { return cells[at / kPerValue]; };
    const int channel = item_.pack * kLanes;
    const auto values = [&](int slice, int row, int column) {
      const int first = first_of(slice, row, column);
      if constexpr (kPaired) {
        Pack<T, kCount> pack;
        TRANSOM_UNROLL for (int i = 0; i < kCount; i += 2) {
          pack.words[i / 2] = half_of(value_of(cell(first + i)).bits, first + i);
        }
        return pack;
      } else if constexpr (kMax) {
        return Pack<T, kCount>::of([&](int i) { return value_of(cell(first + i)); });
      } else {
        const auto& [depth, height, width] = shape_.axes;
        const float rows = Depth::divisor(depth, item_.at[kDepth], slice) *
                           Height::divisor(height, item_.at[kHeight], row);
        return Pack<T, kCount>::of([&](int i) {
          const float count = rows * Width::divisor(width, item_.at[kWidth], column + i / kLanes);
          return mean_over<Config>(shape_, count).of(cell(first + i));
        });
      }
    };
    store_strip(result_plane<Config>(pointers_, shape_, item_.plane, channel), shape_, item_,
                values);

    if constexpr (kIndexed) {
      const auto indices = [&](int slice, int row, int column) {
        const int first = first_of(slice, row, column);
        auto pack = Pack<Index, kCount>::of([&](int i) {
          const int place = cell(first + i).place;
          return kPaired ? static_cast<int>(half_of(place, first + i) & 0xffffU) : place;
        });
        if constexpr (kPerValue == 2 && sizeof(Index) == 1 && kCount > 1) {
          TRANSOM_UNROLL for (int i = 0; i < kCount; i += 4) {
            pack.words[i / 4] = pick_bytes(cell(first + i).place,
                                           cell(first + lesser(i + 2, kCount - 1)).place, 0x6420);
          }
        }
        return pack;
      };
      store_strip(indices_plane<Config>(pointers_, shape_, item_.plane, channel), shape_, item_,
                  indices);
    }
  }

  TRANSOM_INLINE static void correct_tile(const Pointers& pointers, const StripArguments& arguments,
                                          int turn) {
    constexpr int kResults = Depth::kTile * Height::kTile * Width::kTile * kLanes;
    const auto& [depth, height, width] = arguments.shape.axes;
    // Located again, so that no register holds the position all through the usual path.
    const Item item = locate_strip<Config>(arguments, settled(tile_number(arguments, turn)));
    _Pragma("unroll 1") for (unsigned i = 0; i < kResults; ++i) {
      const unsigned line = i / (Width::kTile * kLanes);
      const int at[3] = {item.at[kDepth] + int(line / Height::kTile) * Depth::kPitch,
                         item.at[kHeight] + int(line % Height::kTile) * Height::kPitch,
                         item.at[kWidth] + int(i / kLanes % Width::kTile)};
      if (at[kDepth] >= depth.out || at[kHeight] >= height.out || at[kWidth] >= width.out) continue;
      correct_max<Config>(pointers, arguments.shape, item.plane, item.pack * kLanes + i % kLanes,
                          at,
                          {{core::window(Depth::specialised(depth), at[kDepth]),
                            core::window(Height::specialised(height), at[kHeight]),
                            core::window(Width::specialised(width), at[kWidth])}});
    }
  }

  const Pointers& pointers_;
  const Shape& shape_;
  const Item item_;
  const int origin_[3];
  const Plane<Config, const T> source_;
  Watch<T, kIndexed> watch_;
};

}  // namespace transom::cuda
