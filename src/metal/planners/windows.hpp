// The checks of 32-bit limits, and the launch arguments, that the window planners share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/rewrite.hpp"
#include "metal/planner.hpp"

namespace transom::metal {

using core::Axis;
using core::ceil_div;
using core::Estimate;
using core::kDepth;
using core::kHeight;
using core::kWidth;
using core::Pass;
using core::Reduction;
using core::WindowProblem;
using Size = std::int64_t;
using Sizes = std::array<Size, 3>;

/// Kernels count in 32 bits, and look a little past a tensor before they test a position.
inline constexpr Size kMostElements = Size{1} << 30;

inline constexpr std::string_view kNoDouble = "Metal has no float64";
inline constexpr std::string_view kTooLarge = "a tensor spans 2^30 elements or more";

/// Why no kernel can run the problem, if none can.
std::optional<Estimate> common_refusal(const WindowProblem& problem);

/// From the first element along an axis to the last.
Size reach(Size size, Size stride);
Divisor divisor_by(Size value);
Sizes source_sizes(const WindowProblem& problem);
Sizes result_sizes(const WindowProblem& problem);
Size element_count(const WindowProblem& problem, const Sizes& sizes);
View view_of(const core::Strides& strides);
/// With the channels fastest.
core::Strides dense_strides(const WindowProblem& problem, const Sizes& sizes);

/// For a kernel with `sites` along each axis of every plane and channel. An axis's `out` is the
/// result's size, also in a gradient.
Numbers numbers_of(const WindowProblem& problem, const Sizes& sites);

/// A launch on the problem's own buffers, whose threads each own `rows` results down a column. The
/// indices are `second` where it writes them, and otherwise `first`.
Launch launch_of(const WindowProblem& problem, std::string_view file, Size rows);

}  // namespace transom::metal
