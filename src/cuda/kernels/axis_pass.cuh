// Pools along one axis whose positions are a stride apart. A thread folds a run of windows in
// registers, and the threads abreast of it take the elements that lie beside its own.
#pragma once

#include "cuda/kernels/pooling.cuh"
#include "cuda/kernels/runs.cuh"

namespace transom::cuda {

template <class Config>
class AxisPass {
  using Source = typename Config::Source;
  using Result = typename Config::Result;
  using Windows = typename Config::Windows;

  static constexpr bool kMax = Config::kMax;
  static constexpr int kLanes = Config::kPaired ? 2 : 1;
  using Cell = Either<Config::kPaired, Pair<Source>, Either<kMax, Wide<Source>, Real<Source>>>;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const AxisPassArguments& arguments) {
    int number = thread_number<Config>();
    if (number >= arguments.threads) return;
    // A block's runs follow each other, so that the L1 serves the taps that they share.
    const int lane = arguments.abreast.take(number);
    const int first = arguments.runs.take(number) * Windows::kLength;
    const int element = (arguments.groups.take(number) * arguments.abreast.value + lane) * kLanes;
    const int line = arguments.lines.take(number);
    const int plane = arguments.planes_per_item.take(number);
    if (element >= arguments.elements) return;
    const auto start = [&](const AxisView& view) {
      return number * view.batch + plane * view.plane + (line * view.line + element);
    };
    const Source* const source =
        settled(static_cast<const Source*>(pointers.source) + start(arguments.source));
    Result* const result = settled(static_cast<Result*>(pointers.result) + start(arguments.result));

    wait_for_earlier_kernels();
    Cell cells[Windows::kLength];
    Windows::fold_windows(
        arguments.axis, first, cells,
        [&](int from, int steps, bool /*wanted*/) {
          return fetch(arguments, source, from + steps);
        },
        [](Cell earlier, Cell later) { return fold(earlier, later); });
    TRANSOM_UNROLL for (int i = 0; i < Windows::kLength; ++i) {
      const Pack<Result, kLanes> pack = finished(arguments, first + i, cells[i]);
      if (first + i < arguments.axis.out)
        store(stepped(result, first + i, arguments.result.step_bytes), pack);
    }
  }

 private:
  TRANSOM_INLINE static Cell fetch(const AxisPassArguments& arguments, const Source* line,
                                   int position) {
    const int inside = nearest_inside(position, arguments.axis.in);
    const auto pack = load<kLanes>(stepped(line, inside, arguments.source.step_bytes));
    if constexpr (Config::kPaired) {
      return {pack.words[0]};
    } else {
      return kMax || within(position, arguments.axis.in) ? widen(pack[0]) : 0;
    }
  }

  TRANSOM_INLINE static Cell fold(Cell earlier, Cell later) {
    if constexpr (kMax) {
      return max_in_order(earlier, later);
    } else {
      return earlier + later;
    }
  }

  TRANSOM_INLINE static Pack<Result, kLanes> finished(const AxisPassArguments& arguments, int o,
                                                      Cell cell) {
    if constexpr (Config::kPaired) {
      return {{cell.bits}};
    } else if constexpr (kMax) {
      return Pack<Result, 1>::filled(narrow<Result>(cell));
    } else {
      BasicAxis<int> axis = arguments.axis;
      axis.sampling = Sampling::Sliding;
      axis.dilation = 1;
      const auto count = Config::kOneDivisor ? static_cast<Cell>(arguments.divisor)
                                             : static_cast<Cell>(core::divisor(axis, o));
      return Pack<Result, 1>::filled(narrow<Result>(Mean<Result>(count).of(cell)));
    }
  }
};

}  // namespace transom::cuda
