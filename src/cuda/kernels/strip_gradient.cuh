// The gradient of pooling with small windows. A thread owns a tile of inputs that is a whole
// number of strides, so which tap of which output lands on which input is known at compile time.
#pragma once

#include "cuda/kernels/slide.cuh"

namespace transom::cuda {

template <class Config>
class StripGradient {
  using T = typename Config::Element;
  using Sum = Real<T>;
  using Index = typename Config::Index;
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;

  static constexpr bool kMax = Config::kReduction == Reduction::Max;
  static constexpr bool kFlat = Config::kIndexForm == IndexForm::Flat;
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kColumns = Config::kLoadColumns;
  // A row of readers, in whole loads.
  static constexpr int kFirstColumn = floor_div(Width::kFirstReader, kColumns) * kColumns;
  static constexpr int kLoads = (Width::kLastReader - kFirstColumn) / kColumns + 1;
  static constexpr int kPerLoad = kColumns * kLanes;
  static constexpr int kReaders = kLoads * kPerLoad;

  using Line = Sum[Width::kTile * kLanes];

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const StripArguments& arguments) {
    const int number = thread_number<Config>();
    if (number >= arguments.items.count) return;
    StripGradient thread(pointers, arguments.shape, locate_strip<Config>(arguments, number));
    wait_for_earlier_kernels();
    TRANSOM_UNROLL for (int z = Depth::kFirstReader; z <= Depth::kLastReader; ++z) {
      TRANSOM_UNROLL for (int y = Height::kFirstReader; y <= Height::kLastReader; ++y) {
        if constexpr (kMax) {
          thread.add_to_winners(z, y);
        } else {
          thread.add_shares(z, y);
        }
      }
    }
    thread.write();
  }

 private:
  template <class Element>
  struct Row {
    Pack<Element, kPerLoad> packs[kLoads];

    TRANSOM_INLINE Element operator[](int at) const { return packs[at / kPerLoad][at % kPerLoad]; }
  };

  TRANSOM_INLINE StripGradient(const Pointers& pointers, const Shape& shape, const Item& item)
      : pointers_(pointers),
        shape_(shape),
        item_(item),
        base_{int(unsigned(item.at[kDepth]) / Depth::kStride),
              int(unsigned(item.at[kHeight]) / Height::kStride),
              int(unsigned(item.at[kWidth]) / Width::kStride)} {
    TRANSOM_UNROLL for (int x = 0; x < kLoads * kColumns; ++x) {
      divisors_[x] = Width::divisor(shape.axes[kWidth], base_[kWidth] + kFirstColumn + x);
    }
  }

  /// The position in the tile that a reader's tap lands on.
  template <class Axis>
  TRANSOM_INLINE static int landing(int reader, int tap) {
    return reader * Axis::kStride - Axis::kPad + tap * Axis::kDilation;
  }

  /// The inverse, or -1. Going by the tile's positions and not by taps leaves less code to unroll.
  template <class Axis>
  TRANSOM_INLINE static int tap_landing_on(int reader, int position) {
    const int distance = position - landing<Axis>(reader, 0);
    const bool lands =
        distance % Axis::kDilation == 0 && within(distance / Axis::kDilation, Axis::kTaps);
    return lands ? distance / Axis::kDilation : -1;
  }

  /// Zero for the readers that do not exist.
  template <class Element>
  TRANSOM_INLINE auto load_row(const Plane<Config, Element>& plane, int z, int y) const {
    const auto& [depth, height, width] = shape_.axes;
    const bool exists = Depth::has_reader(base_[kDepth], z, depth.out) &
                        Height::has_reader(base_[kHeight], y, height.out);
    const Element* const corner = plane.at(base_[kDepth], base_[kHeight], base_[kWidth]);
    const Element* const start = settled(plane.beside(corner, z, y, 0));
    Row<decltype(load<1>(corner)[0])> row;
    TRANSOM_UNROLL for (int i = 0; i < kLoads; ++i) {
      const int x = kFirstColumn + i * kColumns;
      row.packs[i] = load_if<kPerLoad>(exists & Width::has_reader(base_[kWidth], x, width.out),
                                       plane.beside(start, 0, 0, x));
    }
    return row;
  }

  TRANSOM_INLINE Row<T> gradients_of(int z, int y) const {
    return load_row(source_plane<Config>(pointers_, shape_, item_.plane, item_.pack * kLanes), z,
                    y);
  }

  /// Calls `visit(line, taps before it, k, j)` for each line of the tile that a row's windows hold.
  template <class Visit>
  TRANSOM_INLINE void for_each_line(int z, int y, Visit visit) {
    TRANSOM_UNROLL for (int k = 0; k < Depth::kTile; ++k) {
      TRANSOM_UNROLL for (int j = 0; j < Height::kTile; ++j) {
        const int slice = tap_landing_on<Depth>(z, k);
        const int row = tap_landing_on<Height>(y, j);
        if (slice >= 0 && row >= 0)
          visit(sums_[k][j], (slice * Height::kTaps + row) * Width::kTaps, k, j);
      }
    }
  }

  /// The element of a line that a tap of the row's element `reader` lands on, or else `spare`.
  TRANSOM_INLINE static Sum& target(Line& line, int reader, int tap, Sum& spare) {
    const int i = landing<Width>(kFirstColumn + reader / kLanes, tap);
    return reader < kReaders && within(i, Width::kTile) ? line[i * kLanes + reader % kLanes]
                                                        : spare;
  }

  TRANSOM_INLINE void add_shares(int z, int y) {
    const auto& [depth, height, width] = shape_.axes;
    const Row<T> gradients = gradients_of(z, y);
    const float rows =
        Depth::divisor(depth, base_[kDepth] + z) * Height::divisor(height, base_[kHeight] + y);
    Line across;
    Sum spare = 0;
    TRANSOM_UNROLL for (Sum& sum : across) sum = -0.0;
    TRANSOM_UNROLL for (int reader = 0; reader < kReaders; ++reader) {
      Sum share = widen(gradients[reader]);
      if constexpr (!Config::kOneDivisor) {
        share = Mean<T>(rows * divisors_[reader / kLanes]).roughly_of(share);
      }
      TRANSOM_UNROLL for (int tap = 0; tap < Width::kTaps; ++tap)
          target(across, reader, tap, spare) += share;
    }
    for_each_line(z, y, [&](Line& line, int, int, int) {
      TRANSOM_UNROLL for (int i = 0; i < Width::kTile * kLanes; ++i) line[i] += across[i];
    });
  }

  /// Takes readers two at a time, since one instruction compares two offsets. Going down the taps
  /// then adds to each input in the readers' order.
  TRANSOM_INLINE void add_to_winners(int z, int y) {
    const Row<T> gradients = gradients_of(z, y);
    const Row<Index> indices =
        load_row(indices_plane<Config>(pointers_, shape_, item_.plane, item_.pack * kLanes), z, y);
    for_each_line(z, y, [&](Line& line, int first_tap, int k, int j) {
      TRANSOM_UNROLL for (int reader = 0; reader < kReaders; reader += 2) {
        const int next = lesser(reader + 1, kReaders - 1);
        TRANSOM_UNROLL for (int tap = Width::kTaps - 1; tap >= 0; --tap) {
          Sum spares[2] = {};
          Sum& low = target(line, reader, tap, spares[0]);
          Sum& high = target(line, reader + 1, tap, spares[1]);
          if constexpr (kFlat || kSame<Sum, double>) {
            const auto wins = [&](int at) {
              return static_cast<int>(indices[at]) ==
                     (kFlat ? flat_index(k, j, at, tap) : first_tap + tap);
            };
            if (wins(reader)) low += widen(gradients[reader]);
            if (wins(next)) high += widen(gradients[next]);
          } else {
            add_where_equal(pair_from(indices.packs[reader / kPerLoad], reader % kPerLoad,
                                      indices.packs[next / kPerLoad], next % kPerLoad),
                            first_tap + tap, low, widen(gradients[reader]), high,
                            widen(gradients[next]));
          }
        }
      }
    });
  }

  TRANSOM_INLINE int flat_index(int k, int j, int reader, int tap) const {
    return (item_.at[kDepth] + k) * shape_.flat_step[kDepth] +
           (item_.at[kHeight] + j) * shape_.flat_step[kHeight] + item_.at[kWidth] +
           landing<Width>(kFirstColumn + reader / kLanes, tap);
  }

  TRANSOM_INLINE void write() const {
    const auto result = result_plane<Config>(pointers_, shape_, item_.plane, item_.pack * kLanes);
    store_strip(result, shape_, item_, [&](int k, int j, int i) {
      return Pack<T, Config::kStoreColumns * kLanes>::of([&](int at) {
        const Sum sum = sums_[k][j][i * kLanes + at];
        return !kMax && Config::kOneDivisor ? mean_over<Config>(shape_, 1).of(sum) : sum;
      });
    });
  }

  const Pointers& pointers_;
  const Shape& shape_;
  const Item item_;
  const int base_[3];  // The output from which readers are counted.
  float divisors_[kLoads * kColumns];
  Line sums_[Depth::kTile][Height::kTile] = {};
};

}  // namespace transom::cuda
