// How far the windows of a rectangle of results reach, and how such rectangles cover a problem.
#include "cuda/planners/tiling.hpp"

#include <cmath>
#include <numeric>

namespace transom::cuda {
namespace {

Size ceiling(double value) { return core::saturating_size(std::ceil(value)); }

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

/// How far rounding can lengthen an interval of a resize's coordinates. With a step of a few bits,
/// as in doubling, they are exact.
double rounding_of(const Axis& axis) {
  const double longest = real(std::max(axis.in, axis.out)) + 8 * axis.scale + 8;
  const double sixteenths = axis.scale * 16;
  if (sixteenths == std::floor(sixteenths) && longest < (1 << 18)) return 0;
  return longest * (axis.precise != 0 ? 0x1p-50 : 0x1p-21);
}

/// The length of a resize's filter, in inputs.
double filter_length(const Axis& axis) {
  return axis.picks() ? 1 : 2 * axis.radius() * (axis.smooths() ? std::max(axis.scale, 1.0) : 1.0);
}

Size longest_window(const Axis& axis) {
  const Size bound = std::min(axis.taps, axis.in);
  return axis.smooths() ? std::min(ceiling(filter_length(axis) + rounding_of(axis)), bound) : bound;
}

/// No input is read by more outputs.
Size most_readers_of(const Axis& axis) {
  const Size bound = reader_span(axis, 1);
  if (axis.sampling == Sampling::Sliding || input_step(axis) == 0) return bound;
  if (axis.pools()) return ceil_div(axis.out - std::gcd(axis.in, axis.out), axis.in) + 1;
  return std::min(ceiling((filter_length(axis) + rounding_of(axis)) / axis.scale), bound);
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
  return problem.is_backward() ? most_readers_of(along) : longest_window(along);
}

std::array<Size, 3> most_taps(const WindowProblem& problem) {
  return {most_taps(problem, kDepth), most_taps(problem, kHeight), most_taps(problem, kWidth)};
}

std::array<Size, 3> exact_taps(const WindowProblem& problem) {
  std::array<Size, 3> taps = most_taps(problem);
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem.axes[a];
    const bool is_exact = axis.pools() || !(problem.is_backward() || axis.smooths());
    if (is_exact || problem.result_size(a) > (1 << 14)) continue;
    Size most = 1;
    for (Size at = 0; at < problem.result_size(a) && most < taps[a]; ++at) {
      const auto [first, last] = problem.is_backward()
                                     ? core::readers(axis, at)
                                     : core::Range<Size>{0, core::window(axis, at).count};
      most = std::max(most, last - first);
    }
    taps[a] = most;
  }
  return taps;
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
