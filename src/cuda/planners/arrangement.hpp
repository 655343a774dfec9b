// What the window planners share: a problem's limits, vector widths and kernel arguments.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/check.hpp"
#include "core/rewrite.hpp"
#include "cuda/kernels/arguments.hpp"
#include "cuda/planner.hpp"

namespace transom::cuda {

using core::Axis;
using core::ceil_div;
using core::concat;
using core::Estimate;
using core::even_share;
using core::kDepth;
using core::kHeight;
using core::kWidth;
using core::Pass;
using core::real;
using core::Reduction;
using core::round_up;
using core::Sampling;
using core::WindowProblem;
using Size = std::int64_t;

/// Per launch, so that work items can be numbered in 32 bits.
inline constexpr Size kMostResults = Size{3} << 29;

inline constexpr std::string_view kTooLarge = "a plane needs 64-bit offsets";

constexpr Size power_of_two_above(Size value) {
  return static_cast<Size>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

Divisor divisor_by(Size value);

/// The variant'th of `first` and those of `others` whose `outcome` differs from all before them.
/// `first` is the flexible variant too.
template <class Choice, class Outcome = std::identity>
std::optional<Choice> pick_variant(const Choice& first, const std::vector<Choice>& others,
                                   int variant, Outcome outcome = {}) {
  if (variant <= 0) return first;
  std::vector seen{outcome(first)};
  for (const Choice& choice : others) {
    if (std::ranges::find(seen, outcome(choice)) != seen.end()) continue;
    if (std::ssize(seen) == variant) return choice;
    seen.push_back(outcome(choice));
  }
  return std::nullopt;
}

bool is_pooling(const WindowProblem& problem);
bool is_sliding(const WindowProblem& problem);
bool is_dilated(const WindowProblem& problem);
/// Whether sliding windows cover each input exactly once.
bool is_tiled(const WindowProblem& problem);
bool has_depth(const WindowProblem& problem);
/// Whether the whole result is one run of memory.
bool has_flat_result(const WindowProblem& problem);
bool fits_32_bits(const WindowProblem& problem);
/// How many windows hold an input, on average, when they overlap; otherwise 1.
double overlap(const Axis& axis);
double overlap(const WindowProblem& problem);
/// Whether a thread per output would leave most of the device idle.
bool has_few_outputs(const WindowProblem& problem, const Hardware& hardware);
/// The size of a float or double sum of such elements.
int sum_bytes(DType dtype);

/// A problem whose axes a planner may regroup without changing its result.
class Arrangement : public WindowProblem {
 public:
  explicit Arrangement(const WindowProblem& problem);

  /// Makes the planes of a 1d problem its rows, so that a thread or block can own several.
  Arrangement& with_planes_as_rows();
  /// Joins axes that one window covers whole, as in global pooling, into one long row.
  Arrangement& with_global_axes_joined();
  /// Joins such rows, if they are planar, into one row with a window per plane.
  Arrangement& with_planes_as_windows();

  /// The most channels, up to 16 bytes, that move as one pack in the given tensor or in all.
  [[nodiscard]] int lanes(const core::Strides& strides) const;
  [[nodiscard]] int lanes() const;
  /// The same for elements of a row of width x inner.
  [[nodiscard]] int row_pack(const core::Strides& strides, Size width) const;
  [[nodiscard]] int source_row_pack() const;
  [[nodiscard]] int result_row_pack() const;

  [[nodiscard]] Size all_planes() const { return batch * planes; }
  template <class Index = int>
  [[nodiscard]] BasicShape<Index> shape() const;
  /// Work items that each own `tile` results and `lanes` channels. `along` counts them per axis.
  [[nodiscard]] Items items(const std::array<Size, 3>& along, int lanes) const;
  /// A stub with the constants that every window kernel reads.
  [[nodiscard]] Stub stub(const char* file, const char* kernel, const char* arguments,
                          int threads) const;

 private:
  std::array<Size, 3> flat_step_;
};

template <class Index>
BasicAxis<Index> converted(const Axis& axis) {
  const auto to = [](Size value) { return static_cast<Index>(value); };
  return {axis.sampling,     axis.align_corners,  axis.count_include_pad, axis.precise,
          to(axis.in),       to(axis.out),        to(axis.taps),          to(axis.stride),
          to(axis.dilation), to(axis.pad_before), to(axis.pad_after),     to(axis.shift),
          axis.scale};
}

}  // namespace transom::cuda
