// The gradient of cross-entropy of resized logits, in two launches and without atomics. In the
// first, a warp computes its logits again and folds their gradients onto the slots that they read.
// In the second, each input adds up its slots.
//
// The partial sums are [band][line][slot][class]. Neighbouring strips share slots, so each strip
// moves its own along by as many places as there are taps.
#pragma once

#include "cuda/kernels/logit_loss.cuh"

namespace transom::cuda {

template <class Config>
TRANSOM_INLINE auto* partial_sums(const Pointers& pointers, const LogitArguments& arguments,
                                  int band, int line, int strip) {
  const Long first = (Long{band} * Config::kHeightTaps + line) * arguments.slots_per_line +
                     strip * Config::kWidthTaps;
  return static_cast<Real<typename Config::Element>*>(pointers.workspace) +
         first * arguments.padded_classes;
}

template <class Config>
class LogitPartials {
  using R = Real<typename Config::Element>;
  static constexpr int kRows = Config::kRows;
  static constexpr int kLines = Config::kHeightTaps;
  static constexpr int kAcross = Config::kWidthTaps;
  /// So many classes make a line for each lane.
  static constexpr int kClasses = kWarpColumns / kLines;

  struct alignas(16) Reader {
    R weights[kAcross];
    int cell;
  };

  struct Shared {
    Reader readers[kWarpColumns];
    R lines[kWarpColumns][kWarpColumns + 1];  // The odd pitch spreads a column over the banks.
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytesPerWarp);

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LogitArguments& arguments) {
    const LogitColumn<Config> column(pointers, arguments);
    wait_for_earlier_kernels();
    if (column.rows == 0) return;
    Shared& shared = reinterpret_cast<Shared*>(shared_memory())[threadIdx.x / kWarpColumns];
    shared.readers[column.lane].cell = column.cell;
    TRANSOM_UNROLL for (int i = 0; i < kAcross; ++i) {
      shared.readers[column.lane].weights[i] = column.across[i];
    }

    const R* const statistics = static_cast<const R*>(pointers.statistics);
    const R reciprocal = arguments.is_mean ? 1 / statistics[2 * arguments.pixels] : R(1);
    int labels[kRows];
    R maxima[kRows];
    R factors[kRows];
    R hits[kRows];
    R spreads[kLines] = {};
    TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
      const TargetLabel<Config> label(pointers, arguments, column.offset(arguments.labels, row));
      const R* const own = statistics + column.offset(arguments.dense, row);
      const R incoming =
          static_cast<const R*>(pointers.grad_output)[column.offset(arguments.losses, row)];
      const R gradient = label.is_ignored || row >= column.rows ? 0 : incoming * reciprocal;
      labels[row] = label.value;
      maxima[row] = own[0];
      factors[row] = gradient * own[arguments.pixels];
      hits[row] = -gradient * static_cast<R>(arguments.kept) * label.weight;
      TRANSOM_UNROLL for (int j = 0; j < kLines; ++j) {
        spreads[j] -= column.down[row][j] * gradient * static_cast<R>(arguments.spread);
      }
    }

    _Pragma("unroll 1") for (int first = 0; first < arguments.classes; first += kClasses) {
      const int last = lesser(first + kClasses, arguments.classes);
      column.for_each_class(first, last, [&](int c, const auto& lines) {
        R sums[kLines] = {};
        if constexpr (Config::kSmooths) {
          const R weight = class_weight<R>(pointers, arguments, c);
          TRANSOM_UNROLL for (int j = 0; j < kLines; ++j) sums[j] = weight * spreads[j];
        }
        TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
          const R share = fused(natural_exp(column.logit(lines, row) - maxima[row]), factors[row],
                                c == labels[row] ? hits[row] : R(0));
          TRANSOM_UNROLL for (int j = 0; j < kLines; ++j) {
            sums[j] = fused(column.down[row][j], share, sums[j]);
          }
        }
        TRANSOM_UNROLL for (int j = 0; j < kLines; ++j) {
          shared.lines[j * kClasses + c - first][column.lane] = sums[j];
        }
      });
      __syncwarp();
      // A lane of padding repeats the last class, so that whole packs can be loaded later.
      const int line = column.lane / kClasses;
      const int c = first + column.lane % kClasses;
      if (c < arguments.padded_classes) {
        fold_across(shared.lines[line * kClasses + lesser(c, last - 1) - first], shared.readers,
                    column.columns,
                    partial_sums<Config>(pointers, arguments, column.band, line, column.strip) + c,
                    arguments.padded_classes);
      }
      __syncwarp();
    }
  }

 private:
  /// Every lane takes the same steps, each on a line of its own.
  TRANSOM_INLINE static void fold_across(const R* line, const Reader* readers, int columns,
                                         R* slots, int pitch) {
    R sums[kAcross] = {};
    int cell = readers[0].cell;
    const auto write_first = [&](int count) {
      TRANSOM_UNROLL for (int done = 0; done < kAcross; ++done) {
        if (done == count) break;
        *advanced(slots, cell + done, pitch) = sums[0];
        TRANSOM_UNROLL for (int i = 1; i < kAcross; ++i) sums[i - 1] = sums[i];
        sums[kAcross - 1] = 0;
      }
    };
    _Pragma("unroll 4") for (int x = 0; x < columns; ++x) {
      const Reader reader = readers[x];
      const R share = line[x];
      if (reader.cell != cell) {
        write_first(reader.cell - cell);
        cell = reader.cell;
      }
      TRANSOM_UNROLL for (int i = 0; i < kAcross; ++i) {
        sums[i] = fused(reader.weights[i], share, sums[i]);
      }
    }
    write_first(kAcross);
  }
};

/// A thread takes a few classes of one input, so that they share the search for its readers.
template <class Config>
class LogitGradient {
  using T = typename Config::Element;
  using R = Real<T>;
  static constexpr int kGroup = Config::kGroup;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LogitArguments& arguments) {
    int item = thread_number<Config>();
    wait_for_earlier_kernels();
    if (item >= arguments.groups_in_all) return;
    int group = Config::kClassesInner ? arguments.groups.take(item) : 0;
    const int x = arguments.inputs[kWidth].take(item);
    if constexpr (!Config::kClassesInner) group = arguments.groups.take(item);
    const int y = arguments.inputs[kHeight].take(item);
    const int z = arguments.inputs[kDepth].take(item);
    // Neighbouring lanes write neighbouring elements, in either layout.
    const int first = Config::kClassesInner ? group : group * kGroup;
    const int step = Config::kClassesInner ? static_cast<int>(arguments.groups.value) : 1;

    // Kahan's sums, since a large enlargement has many terms.
    R sums[kGroup] = {};
    R excesses[kGroup] = {};
    for_each_partial(pointers, arguments, item, z, y, x, [&](const R* partial, R weight) {
      const auto terms = Config::kClassesInner
                             ? Pack<R, kGroup>::of([&](int k) { return partial[first + k * step]; })
                             : load<kGroup, true>(partial + first);
      TRANSOM_UNROLL for (int k = 0; k < kGroup; ++k) {
        const R term = fused(weight, terms[k], -excesses[k]);
        const R sum = sums[k] + term;
        excesses[k] = (sum - sums[k]) - term;
        sums[k] = sum;
      }
    });
    T* const result =
        static_cast<T*>(pointers.result) + offset_in(arguments.gradient, item, z, y, x);
    TRANSOM_UNROLL for (int k = 0; k < kGroup; ++k) {
      const int c = first + k * step;
      if (c < arguments.classes) result[c * arguments.gradient.plane] = narrow<T>(sums[k]);
    }
  }

 private:
  /// Calls `add(classes of a slot, weight)` for all that an input adds up.
  template <class Add>
  TRANSOM_INLINE static void for_each_partial(const Pointers& pointers,
                                              const LogitArguments& arguments, int item, int z,
                                              int y, int x, Add add) {
    const auto width = cells_along<Config>(arguments, kWidth);
    const Range<int> slots = width.slots_of({x, x + 1});
    for (int slot = slots.first; slot < slots.last; ++slot) {
      const Range<int> columns = width.outputs_of(width.readers_of({slot, slot + 1}));
      if (columns.first == columns.last) continue;
      for_each_line(arguments, item, z, y, [&](int band, int line, R weight) {
        for (int strip = columns.first / kWarpColumns; strip * kWarpColumns < columns.last;
             ++strip) {
          const R* const sums = partial_sums<Config>(pointers, arguments, band, line, strip);
          add(sums + Long{slot} * arguments.padded_classes, weight);
        }
      });
    }
  }

  /// Calls `use(band, line, weight)` for the lines that belong to a row of inputs.
  template <class Use>
  TRANSOM_INLINE static void for_each_line(const LogitArguments& arguments, int item, int z, int y,
                                           Use use) {
    const auto depth = cells_along<Config>(arguments, kDepth);
    const auto height = cells_along<Config>(arguments, kHeight);
    const Range<int> slices = depth.outputs_of(depth.readers_of(depth.slots_of({z, z + 1})));
    const Range<int> cells = height.readers_of(height.slots_of({y, y + 1}));
    int top = height.first_output(cells.first);
    for (int cell = cells.first; cell < cells.last; ++cell) {
      const int bottom = height.first_output(cell + 1);
      const int pieces = ceil_div(bottom - top, Config::kRows);
      top = bottom;
      for (int slice = slices.first; slice < slices.last; ++slice) {
        R weight = 0;
        TRANSOM_UNROLL for (int k = 0; k < Config::kDepthTaps; ++k) {
          if (depth.input_at(depth.cell_of(slice) + k) == z) {
            weight += depth.template weight<R>(slice, k);
          }
        }
        const int first_band = static_cast<int>(
            ((item * arguments.slices.value + slice) * arguments.row_cells.value + cell) *
            arguments.pieces.value);
        _Pragma("unroll 1") for (int line = 0; line < Config::kHeightTaps; ++line) {
          if (height.input_at(cell + line) != y) continue;
          for (int piece = 0; piece < pieces; ++piece) use(first_band + piece, line, weight);
        }
      }
    }
  }
};

}  // namespace transom::cuda
