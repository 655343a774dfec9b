// Shares a loop among the caller's threads or the pool's.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/box.hpp"
#include "transom/runtime.hpp"

namespace transom::cpu {

using RangeBody = void (*)(std::int64_t first, std::int64_t last, const void* state);

/// How many threads a job of `cost` deserves. A unit of cost is one element through a SIMD loop.
int threads_for(const Context& context, std::int64_t cost);

/// For work inside a job that is shared already.
Context calling_thread_only();

void share_ranges(const Context& context, std::int64_t items, std::int64_t cost, RangeBody body,
                  const void* state);

/// Calls `body(first, last)` on disjoint ranges that cover [0, items), and rethrows what it throws.
/// Results must not depend on where the ranges are cut.
template <class Body>
void share(const Context& context, std::int64_t items, std::int64_t cost, const Body& body) {
  const auto call = [](std::int64_t first, std::int64_t last, const void* state) {
    (*static_cast<const Body*>(state))(first, last);
  };
  share_ranges(context, items, cost, call, &body);
}

/// The same for `groups` groups of `size` items. `body(group, range, scratch)` gets a range within
/// one group, and the thread's scratch memory.
template <class Body>
void share_groups(const Context& context, std::int64_t groups, std::int64_t size, std::int64_t cost,
                  const Body& body) {
  share(context, groups * size, cost, [&](std::int64_t first, std::int64_t last) {
    Scratch scratch;
    for (std::int64_t group = first / size; group * size < last; ++group) {
      const std::int64_t start = group * size;
      body(group, Range{std::max(first, start) - start, std::min(last - start, size)}, scratch);
    }
  });
}

}  // namespace transom::cpu
