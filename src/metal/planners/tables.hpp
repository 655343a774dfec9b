// The table of a problem's windows, so that the device needs no geometry and no double.
//
// Each result along an axis has three ints: its first source position, their count, and where its
// words start. The words are:
//
//     a resize                  a weight for each tap, as a float's bits or in fixed point
//     an average                its divisor, once for each of its first kMostStencilTaps taps
//     an average's gradient     each reader's divisor
//     a maximum                 where its window starts, padding included
//     a maximum's gradient      the same for each reader
#pragma once

#include "metal/planners/windows.hpp"

namespace transom::metal {

inline constexpr Size kMostStencilTaps = 4;

/// `common_refusal`, or that the table would be too large.
std::optional<Estimate> table_refusal(const WindowProblem& problem);

/// Builds the table, and tells the launches where each axis's windows are.
void add_table(const WindowProblem& problem, Schedule& schedule);

}  // namespace transom::metal
