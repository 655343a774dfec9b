// A problem is the checked, canonical form of a call, and all that a kernel's planner sees of it.
#pragma once

#include <cstdint>
#include <variant>

#include "core/image_batch.hpp"
#include "core/product.hpp"
#include "core/resized_logits.hpp"
#include "core/window_problem.hpp"

namespace transom::core {

/// Every kind has a `device`, a `dtype`, and `result_elements()`.
using Problem = std::variant<WindowProblem, Product, ImageBatch, ResizedLogits>;

inline Device device_of(const Problem& problem) {
  return std::visit([](const auto& kind) { return kind.device; }, problem);
}

inline DType dtype_of(const Problem& problem) {
  return std::visit([](const auto& kind) { return kind.dtype; }, problem);
}

inline bool has_empty_result(const Problem& problem) {
  return std::visit([](const auto& kind) { return kind.result_elements() == 0; }, problem);
}

/// Only windows have passes other than the forward one.
inline Pass pass_of(const Problem& problem) {
  const auto* window = std::get_if<WindowProblem>(&problem);
  return window != nullptr ? window->pass : Pass::Forward;
}

}  // namespace transom::core
