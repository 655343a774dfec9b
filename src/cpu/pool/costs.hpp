// What each kernel would take over a pooling problem, which decides among those that can run it.
// They are estimates for one core, in nanoseconds, and leave out the memory traffic that all share.
#pragma once

#include <cstdint>

#include "core/backend.hpp"

namespace transom::cpu {

/// `run` is the elements of a pixel, and of the axes that were merged into it.
double pixelwise_cost(const core::WindowProblem& problem, std::int64_t run);

/// The same for the gradient of max pooling, where each input is matched with an index.
double pixelwise_match_cost(const core::WindowProblem& problem, std::int64_t run);

/// `run` is the adjacent taps of a window.
double windowwise_cost(const core::WindowProblem& problem, std::int64_t run);

double lookup_cost(const core::WindowProblem& problem);

double stencil_cost(const core::WindowProblem& problem);

/// `run` is the inputs of a row that take the same taps together.
double claim_cost(const core::WindowProblem& problem, std::int64_t run);

double rowwise_cost(const core::WindowProblem& problem);

/// That of `scatter` for the gradient of max pooling, and otherwise of `separable`.
double fallback_cost(const core::WindowProblem& problem);

core::Estimate prefer_if(bool is_cheapest);

/// Preferred unless `lookup`, `rowwise` or the fallback would run the problem at less than `cost`.
core::Estimate prefer_if_cheapest(const core::WindowProblem& problem, double cost);

}  // namespace transom::cpu
