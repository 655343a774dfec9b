// A glossary of the CPU back end, and the names that all its planners take from the core.
//
//   source, result   What a kernel reads and writes. A gradient's source is the output's gradient.
//   pixel            The `inner` channels at one position; one element in planar data.
//   row, sheet       The pixels along the width, and the rows along the height.
//   plane, item      The sheets along the depth, and the planes of one entry of the batch.
//   window, tap      The source positions that one result reads, and one of them.
//   label            An axis's share of a maximum's index.
//   fold             To reduce the taps of windows: "across" the width, or "down" the other axes.
//   run              Adjacent elements that take the same taps, and so fill vectors.
//   line             A row in scratch memory, between two passes. A line cache keeps recent ones.
//   strip, band      A part of the width, and a part of the height or the depth.
//   tile             A part of the result that one thread fills at a time.
//   bundle           A few rows or planes that a routine takes side by side.
//   routine, job     A function that is compiled for each SIMD target, and its arguments.
#pragma once

#include <cstdint>

#include "core/arithmetic.hpp"
#include "core/axis_table.hpp"
#include "core/estimate.hpp"
#include "core/window_problem.hpp"
#include "cpu/runtime/simd_target.hpp"

namespace transom::cpu {

using core::Axis;
using core::AxisTable;
using core::AxisWindow;
using core::ceil_div;
using core::Estimate;
using core::kDepth;
using core::kHeight;
using core::kWidth;
using core::real;
using core::Reduction;
using core::round_up;
using core::WindowProblem;
using simd::float_lanes;
using std::int32_t;
using std::int64_t;

using Range = core::Range<int64_t>;

}  // namespace transom::cpu
