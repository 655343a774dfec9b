// The operators of transom.functional, by name.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "argument.hpp"
#include "transom/operators.hpp"

namespace transom::python {

enum class Kind { MaxPool, AvgPool, AdaptiveMaxPool, AdaptiveAvgPool, Interpolate, Linear };

struct NamedOperator {
  std::string_view name;
  Kind kind;
  int rank = 0;
  // For transom.report().
  std::atomic<std::int64_t> forward_calls = 0;
  std::atomic<std::int64_t> backward_calls = 0;
};

std::span<NamedOperator> named_operators();
NamedOperator& operator_named(nb::handle name);

/// `arguments` are those of the Python function that follow its input, in order. With `offsets`,
/// max pooling that returns no indices records Indices::Offsets.
Operator parse_operator(const NamedOperator& named, const nb::tuple& arguments, int input_rank,
                        bool offsets);

}  // namespace transom::python
