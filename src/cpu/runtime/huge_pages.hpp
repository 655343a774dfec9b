// Huge pages for large results. Most of the time that it takes to fill a new one would otherwise go
// on page faults.
#pragma once

#include <cstdint>

#include "core/window_problem.hpp"
#include "transom/plan.hpp"

namespace transom::cpu {

/// Asks for huge pages under a large buffer, where the system gives them only on request, and maps
/// the small pages at its ends.
void advise_huge_pages(void* data, std::int64_t bytes);

/// The same, for what a window problem writes.
void advise_huge_pages(const core::WindowProblem& problem, const Buffers& buffers);

}  // namespace transom::cpu
