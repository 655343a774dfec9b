// How large results are written. Most of the time that it takes to fill a new one would go on page
// faults, without huge pages.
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

/// Whether the result is best written past the caches: it would not fit in them, and its pages are
/// mapped already. A page that a write faults in is in the cache, where the system cleared it.
bool should_stream(const core::WindowProblem& problem, const Buffers& buffers);

}  // namespace transom::cpu
