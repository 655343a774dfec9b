// How far the windows of a rectangle of results reach, and how such rectangles cover a problem.
#include "cuda/planners/tiling.hpp"

#include <cmath>

namespace transom::cuda {
namespace {

Size ceiling(double value) { return static_cast<Size>(std::ceil(std::min(value, 1e18))); }

double input_step(const Axis& axis) {
  if (axis.sampling == Sampling::Sliding) return static_cast<double>(axis.stride);
  if (axis.pools()) return static_cast<double>(axis.in) / static_cast<double>(axis.out);
  return axis.scale;
}

/// How far rounding can move a window, in positions: float32 coordinates are good to 2^-23.
Size slack(const Axis& axis) { return 1 + (std::max(axis.in, axis.out) >> 21); }

/// No run of `count` inputs is read by more outputs.
Size reader_span(const Axis& axis, Size count) {
  if (axis.sampling == Sampling::Sliding) {
    return std::min(ceil_div(count - 1 + axis.span(), axis.stride), axis.out);
  }
  if (axis.copies()) return count;
  if (input_step(axis) == 0) return axis.out;
  const double stretch = axis.smooths() ? std::max(axis.scale, 1.0) : 1.0;
  const double width = axis.pools()   ? input_step(axis) + 1
                       : axis.picks() ? 1.0
                                      : 2 * axis.radius() * stretch +
                                            0.5;  // Outputs clamped to the edge add the half.
  const Size readers = ceiling((static_cast<double>(count - 1) + width) / input_step(axis));
  return std::min(readers + 2 * slack(axis), axis.out);
}

}  // namespace

std::string TileShape::label() const {
  return concat(planes, "x", rows, "x", columns, chunk > 1 ? concat("x", chunk) : "", " per block");
}

void TileShape::set_lines(const Arrangement& problem, Size lines, Size multiple) {
  const Size groups = ceil_div(problem.result_size(kHeight), multiple);
  rows = even_share(groups, lines / multiple) * multiple;
  planes = even_share(problem.all_planes(), lines / rows);
}

bool TileShape::shrink(const TileShape& least) {
  for (const auto member :
       {&TileShape::planes, &TileShape::rows, &TileShape::columns, &TileShape::chunk}) {
    if (this->*member <= least.*member) continue;
    this->*member = ceil_div<Size>(this->*member / least.*member, 2) * least.*member;
    return true;
  }
  return false;
}

Size block_count(const Arrangement& problem, const TileShape& tile) {
  return ceil_div(problem.all_planes(), tile.planes) * problem.result_size(kDepth) *
         ceil_div(problem.result_size(kHeight), tile.rows) *
         ceil_div(problem.result_size(kWidth), tile.columns) * ceil_div(problem.inner, tile.chunk);
}

Tiling tiling_of(const Arrangement& problem, const TileShape& tile) {
  return {static_cast<int>(tile.planes),
          divisor_by(tile.rows),
          divisor_by(tile.columns),
          divisor_by(tile.chunk),
          divisor_by(ceil_div(problem.inner, tile.chunk)),
          divisor_by(ceil_div(problem.result_size(kWidth), tile.columns)),
          divisor_by(ceil_div(problem.result_size(kHeight), tile.rows)),
          divisor_by(problem.result_size(kDepth))};
}

Size most_taps(const WindowProblem& problem, int axis) {
  const Axis& along = problem.axes[axis];
  const bool backward = problem.is_backward();
  const Size bound = backward ? reader_span(along, 1) : std::min(along.taps, along.in);
  const bool exact = backward ? along.sampling == Sampling::Sliding : !along.smooths();
  // Small counts go into registers, so there the exact number is worth a search.
  if (exact || bound > 20 || problem.result_size(axis) > (1 << 14)) return bound;
  Size most = 1;
  for (Size at = 0; at < problem.result_size(axis) && most < bound; ++at) {
    const auto [first, last] = backward ? core::readers(along, at) : core::Range<Size>{};
    most = std::max(most, backward ? last - first : core::window(along, at).count);
  }
  return most;
}

std::array<Size, 3> most_taps(const WindowProblem& problem) {
  return {most_taps(problem, kDepth), most_taps(problem, kHeight), most_taps(problem, kWidth)};
}

Size input_span(const Axis& axis, Size count) {
  const Size starts = ceiling(static_cast<double>(count - 1) * input_step(axis));
  const bool exact = axis.sampling == Sampling::Sliding || count == 1;
  return std::min(starts + axis.span() + (exact ? 0 : slack(axis)), axis.in);
}

Size source_span(const WindowProblem& problem, int axis, Size count) {
  return problem.is_backward() ? reader_span(problem.axes[axis], count)
                               : input_span(problem.axes[axis], count);
}

double source_step(const WindowProblem& problem, int axis) {
  return static_cast<double>(problem.source_size(axis)) /
         static_cast<double>(problem.result_size(axis));
}

Size table_bytes(const TileShape& tile, const std::array<Size, 3>& taps, int weight_bytes) {
  const Size weights = taps[kDepth] + tile.rows * taps[kHeight] + tile.columns * taps[kWidth];
  return round_up((1 + tile.rows + tile.columns) * 8 + weights * weight_bytes, 16);
}

int table_threads(const Arrangement& problem, const TileShape& tile, const Hardware& hardware,
                  int threads) {
  return block_count(problem, tile) > Size{hardware.multiprocessors} * 8 ? 1 : threads;
}

TableLayout table_layout(const TileShape& tile, const std::array<Size, 3>& taps, int weight_bytes,
                         int threads) {
  const auto to = [](Size value) { return static_cast<int>(value); };
  const Size entries = 1 + tile.rows + tile.columns;
  return {{to(taps[kDepth]), to(taps[kHeight]), to(taps[kWidth])},
          divisor_by(entries),
          to(std::clamp<Size>(threads / entries, 1, std::ranges::max(taps))),
          {0, to(taps[kDepth]), to(taps[kDepth] + tile.rows * taps[kHeight])},
          to(table_bytes(tile, taps, weight_bytes))};
}

}  // namespace transom::cuda
