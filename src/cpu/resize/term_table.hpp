// The terms and weights of every result along one axis of a resize, or of its gradient.
#pragma once

#include <cstdint>
#include <vector>

#include "core/window_problem.hpp"
#include "cpu/resize/filter_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {

/// Neither the starts nor the ends of its terms ever decrease.
struct TermTable {
  TermTable(const core::WindowProblem& problem, int axis);

  /// As filter::Down takes them.
  [[nodiscard]] const void* any_weights() const {
    return fixed_weights.empty() ? static_cast<const void*>(weights.data()) : fixed_weights.data();
  }

  /// Numbers the source positions anew, leaving out those that no result reads. Returns each one
  /// that is left, as a single term whose weight is the first of a list.
  std::vector<filter::Terms> close_gaps();

  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(terms, weights, fixed_weights);
  }

  std::vector<filter::Terms> terms;
  std::vector<float> weights;
  std::vector<std::int16_t> fixed_weights;  // For uint8, in place of those.
  int shift = 0;
  std::int64_t shortest = INT64_MAX;
  std::int64_t longest = 0;
  std::int64_t total = 0;
};

}  // namespace transom::cpu
