// Pooling with few outputs and large windows. A team of threads shares each window, and combines
// its parts in a fixed order. Where even that leaves the device idle, each window is split over
// several blocks, and a second launch combines their parts from the workspace.
#pragma once

#include "cuda/kernels/pooling.cuh"
#include "cuda/kernels/sums.cuh"

namespace transom::cuda {

template <class Config>
class Team {
  using T = typename Config::Element;
  using Index = typename Config::Index;

  static constexpr bool kMax = Config::kReduction == Reduction::Max;
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kColumns = Config::kLoadColumns;
  // The loads that a member has in flight are a rectangle.
  static constexpr int kLoadsAcross = Config::kLoadsAcross;
  static constexpr int kLoadsDown = Config::kLoadsDown;
  // Teams for neighbouring packs of channels are interleaved, so that a warp's loads coalesce.
  static constexpr int kAbreast = Config::kAbreast;

  /// A team is a rectangle too, whose sides are powers of two. A stub may leave them to run time.
  struct Sides {
    TRANSOM_INLINE explicit Sides(const TeamArguments& arguments)
        : across_bits(Config::kAcrossBits < 0 ? arguments.across_bits : Config::kAcrossBits),
          down_bits(Config::kDownBits < 0 ? arguments.down_bits : Config::kDownBits) {}

    TRANSOM_INLINE int across() const { return 1 << across_bits; }
    TRANSOM_INLINE int down() const { return 1 << down_bits; }
    TRANSOM_INLINE int bits() const { return across_bits + down_bits; }
    TRANSOM_INLINE int members() const { return 1 << bits(); }

    int across_bits;
    int down_bits;
  };

  // A winner's place is its tap's number, counted from the window's first real tap.
  using Cell = Either<kMax, Winner<Wide<T>>, SumOf<Config>>;
  struct Cells {
    Cell at[kLanes];
  };

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const TeamArguments& arguments) {
    const int thread = threadIdx.x;
    const Sides team(arguments);
    const int member = (thread / kAbreast) & (team.members() - 1);
    int block = blockIdx.x;
    const int split = Config::kWritesParts ? arguments.splits.take(block) : 0;
    const int group = block * arguments.groups_per_block + (thread / kAbreast >> team.bits());
    const int number = group * kAbreast + thread % kAbreast;
    const bool exists = number < arguments.items.count;
    const Item item = locate<Config>(arguments.items, exists ? number : 0);
    const Box<int> box = box_at(arguments, item);
    Cells* const parts = static_cast<Cells*>(pointers.workspace) + number * arguments.splits.value;
    wait_for_earlier_kernels();

    Cells cells;
    TRANSOM_UNROLL for (Cell& cell : cells.at) cell = nothing();
    if constexpr (Config::kReadsParts) {
      for (int part = member; exists && part < arguments.splits.value; part += team.members()) {
        combine(cells, parts[part]);
      }
    } else if (exists) {
      scan(cells, source_plane<Config>(pointers, arguments.shape, item.plane, item.pack * kLanes),
           arguments, box, split, member);
    }
    combine_team(cells, member, team.members() * kAbreast);
    if (!exists || member != 0) return;
    if constexpr (Config::kWritesParts) {
      parts[split] = cells;
    } else {
      write(pointers, arguments.shape, item, box, cells);
    }
  }

 private:
  TRANSOM_INLINE static Cell nothing() {
    if constexpr (kMax) {
      return {widen(lowest<T>()), 0};
    } else {
      return 0;
    }
  }

  TRANSOM_INLINE static void combine(Cells& cells, const Cells& other) {
    TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      if constexpr (kMax) {
        cells.at[lane] = max_by_place(cells.at[lane], other.at[lane]);
      } else {
        cells.at[lane] += other.at[lane];
      }
    }
  }

  /// As box_of(), but dividing by multiplication.
  TRANSOM_INLINE static Box<int> box_at(const TeamArguments& arguments, const Item& item) {
    Box<int> box{{{0, 1, 0}, {}, {}}};
    TRANSOM_UNROLL for (int a = Config::kHasDepth ? kDepth : kHeight; a < 3; ++a) {
      box.along[a] = pooling_window(specialised<Config>(arguments.shape.axes[a]), item.at[a],
                                    arguments.items.along[a]);
    }
    return box;
  }

  /// A member meets its taps in row-major order, since its loads span one row or whole rows.
  TRANSOM_INLINE static void scan(Cells& cells, const Plane<Config, const T>& source,
                                  const TeamArguments& arguments, const Box<int>& box, int split,
                                  int member) {
    const auto& axes = arguments.shape.axes;
    const Sides team(arguments);
    Range<int> taps[3];
    TRANSOM_UNROLL for (int a = 0; a < 3; ++a) {
      taps[a] = {0, box.along[a].count};
      if (Config::kWritesParts && a == arguments.split_axis) {
        taps[a].first = split * arguments.taps_per_split;
        taps[a].last = lesser(taps[a].first + arguments.taps_per_split, taps[a].last);
      }
    }
    const auto position = [&](int a, int tap) {
      return box.along[a].start + tap * specialised<Config>(axes[a]).dilation;
    };
    _Pragma("unroll 1") for (int z = taps[kDepth].first; z < taps[kDepth].last; ++z) {
      _Pragma("unroll 1") for (int y = taps[kHeight].first + (member >> team.across_bits);
                               y < taps[kHeight].last; y += team.down() * kLoadsDown) {
        _Pragma(
            "unroll 1") for (int x = taps[kWidth].first + (member & (team.across() - 1)) * kColumns;
                             x < taps[kWidth].last; x += team.across() * kColumns * kLoadsAcross) {
          const auto take_into = [&](auto& folded) {
            take(folded, source, axes, team,
                 source.at(position(kDepth, z), position(kHeight, y), position(kWidth, x)),
                 taps[kHeight].last - y, taps[kWidth].last - x,
                 (z * axes[kHeight].taps + y) * axes[kWidth].taps + x);
          };
          if constexpr (Config::kLongSums) {
            Real<T> batch[kLanes] = {};
            take_into(batch);
            TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) cells.at[lane] += batch[lane];
          } else {
            take_into(cells.at);
          }
          if constexpr (Config::kWholeRows) break;
        }
      }
    }
  }

  /// Folds one batch of loads, from tap number `place`, with `rows` x `columns` taps left.
  template <class Folded>
  TRANSOM_INLINE static void take(Folded (&cells)[kLanes], const Plane<Config, const T>& source,
                                  const BasicAxis<int> (&axes)[3], const Sides& team,
                                  const T* corner, int rows, int columns, int place) {
    const int step = team.across() * kColumns;
    const int down = team.down();
    Pack<T, kColumns * kLanes> packs[kLoadsDown][kLoadsAcross];
    TRANSOM_UNROLL for (int j = 0; j < kLoadsDown; ++j) {
      const T* const row = settled(source.beside(corner, 0, j * down * Config::kRowDilation, 0));
      TRANSOM_UNROLL for (int i = 0; i < kLoadsAcross; ++i) {
        packs[j][i] = load_if<kColumns * kLanes>(
            (j == 0 || j * down < rows) & (i == 0 || i * step < columns),
            source.beside(row, 0, 0, i * step * Config::kColumnDilation), kMax ? lowest<T>() : T{});
      }
    }
    TRANSOM_UNROLL for (int load = 0; load < kLoadsDown * kLoadsAcross; ++load) {
      const int j = load / kLoadsAcross;
      const int i = load % kLoadsAcross;
      TRANSOM_UNROLL for (int at = 0; at < kColumns * kLanes; ++at) {
        Folded& cell = cells[at % kLanes];
        if constexpr (kMax) {
          const int tap = place + j * down * axes[kWidth].taps + i * step + at / kLanes;
          cell = max_in_order(cell, Cell{widen(packs[j][i][at]), tap});
        } else {
          cell += widen(packs[j][i][at]);
        }
      }
    }
  }

  /// Leaves the whole team's result with member 0. The teams abreast have `threads` in all.
  TRANSOM_INLINE static void combine_team(Cells& cells, int member, int threads) {
    TRANSOM_UNROLL for (int lanes = 16; lanes >= kAbreast; lanes /= 2) {
      if (lanes < threads) combine(cells, from_lane_across(cells, lanes));
    }
    if (threads > 32) {
      constexpr int kPerWarp = 32 / kAbreast;
      Cells* const slot = reinterpret_cast<Cells*>(shared_memory()) + threadIdx.x / 32 * kAbreast +
                          threadIdx.x % kAbreast;
      if (member % kPerWarp == 0) *slot = cells;
      __syncthreads();
      for (int warp = 1; member == 0 && warp < threads / 32; ++warp) {
        combine(cells, slot[warp * kAbreast]);
      }
    }
  }

  TRANSOM_INLINE static void write(const Pointers& pointers, const Shape& shape, const Item& item,
                                   const Box<int>& box, const Cells& cells) {
    const auto put = [&](const auto& plane, const auto& pack) {
      store(plane.at(item.at[kDepth], item.at[kHeight], item.at[kWidth]), pack);
    };
    const int channel = item.pack * kLanes;
    const auto result = result_plane<Config>(pointers, shape, item.plane, channel);
    if constexpr (kMax) {
      put(result, Pack<T, kLanes>::of([&](int lane) { return cells.at[lane].value; }));
    } else if constexpr (Config::kLongSums && !kIsFloat<T>) {
      put(result,
          Pack<T, kLanes>::of([&](int lane) { return mean_of_bytes(cells.at[lane], box.taps()); }));
    } else {
      const Mean<T> mean = mean_of<Config>(shape, item.at, box);
      put(result, Pack<T, kLanes>::of([&](int lane) { return mean.of(cells.at[lane]); }));
    }
    if constexpr (Config::kIndexForm != IndexForm::None) {
      put(indices_plane<Config>(pointers, shape, item.plane, channel),
          Pack<Index, kLanes>::of([&](int lane) {
            const int place = cells.at[lane].place;
            const int row = Config::kTallWindows ? place / shape.axes[kWidth].taps : 0;
            const int slice = Config::kHasDepth ? row / shape.axes[kHeight].taps : 0;
            return index_of<Config>(shape, box,
                                    {slice, row - slice * shape.axes[kHeight].taps,
                                     place - row * shape.axes[kWidth].taps});
          }));
    }
  }
};

}  // namespace transom::cuda
