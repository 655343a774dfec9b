// Each operator's parameter names and its rule for the output's size, found at compile time.
//
// Reads an operator's record off its struct in transom/operators.hpp: its parameters by the names
// of its members, and from those how it finds its output's size. The plan cache's keys, the parser
// of Python's arguments and Python's own records all come from here.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <variant>

#include "core/reduction.hpp"
#include "transom/operators.hpp"

namespace transom::core {

/// The values that a parameter takes from Python.
enum class Form {
  Sizes,            // An int, or one per axis.
  Stride,           // The same, or None for the kernel's size.
  Padding,          // The same, a pair per axis, or "same".
  OutputSize,       // An int, or an int or None per axis.
  ResizeSize,       // None, an int, or exactly one per axis.
  ScaleFactor,      // The same, of numbers.
  OptionalInteger,  // None or an int.
  Mode,             // The name of one.
  Flag,             // A bool.
  OptionalFlag,     // The same, or None.
  Truth,            // Anything that Python makes a bool of.
  OptionalTruth,    // The same, where None is kept.
  Indices,          // A truth: whether the caller gets them.
};

template <Form kValues>
struct Parameter {
  static constexpr Form kForm = kValues;
  std::string_view name;
  int fewest_axes = 0;  // PyTorch's functions of a lower rank lack it.
};

/// Calls `visit(parameter, member)` in the order of the Python function's parameters.
template <class Op, class Visit>
constexpr void for_each_parameter(Op& op, const Visit& visit) {
#define TRANSOM_PARAMETER(member, form, ...) \
  if constexpr (requires { op.member; }) visit(Parameter<Form::form>{__VA_ARGS__}, op.member)
  TRANSOM_PARAMETER(kernel_size, Sizes, "kernel_size");
  TRANSOM_PARAMETER(stride, Stride, "stride");
  TRANSOM_PARAMETER(padding, Padding, "padding");
  TRANSOM_PARAMETER(dilation, Sizes, "dilation");
  TRANSOM_PARAMETER(ceil_mode, Flag, "ceil_mode");
  TRANSOM_PARAMETER(count_include_pad, Flag, "count_include_pad");
  TRANSOM_PARAMETER(divisor_override, OptionalInteger, "divisor_override", 2);
  TRANSOM_PARAMETER(output_size, OutputSize, "output_size");
  TRANSOM_PARAMETER(size, ResizeSize, "size");
  TRANSOM_PARAMETER(scale_factor, ScaleFactor, "scale_factor");
  TRANSOM_PARAMETER(mode, Mode, "mode");
  TRANSOM_PARAMETER(align_corners, OptionalFlag, "align_corners");
  TRANSOM_PARAMETER(recompute_scale_factor, OptionalTruth, "recompute_scale_factor");
  TRANSOM_PARAMETER(antialias, Truth, "antialias");
  TRANSOM_PARAMETER(indices, Indices, "return_indices");
#undef TRANSOM_PARAMETER
}

/// What decides the shape of an operator's output.
enum class Sizing { Sliding, Adaptive, Resize, Product };

template <class Op>
inline constexpr Sizing kSizingOf = requires(Op op) {
  op.kernel_size;
}
? Sizing::Sliding : requires(Op op) { op.output_size; }
? Sizing::Adaptive : Sizing::Resize;

template <class Op>
concept HasRank = requires(Op op) {
  op.rank;
};

template <class Op>
consteval Reduction reduction_of() {
  int value = 0;
  while (spelling_of(static_cast<Reduction>(value)) != Op::kReduction) ++value;
  return static_cast<Reduction>(value);
}

template <class T>
concept IsOptional = requires(T value) {
  value.has_value();
};

/// Converts to the type of any member, or of what an optional one holds.
struct AnyMember {
  template <class T, std::enable_if_t<!IsOptional<T>, int> = 0>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <class Op, class... Members>
consteval int count_members() {
  if constexpr (requires { Op{Members{}..., AnyMember{}}; }) {
    return count_members<Op, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

/// A member that is not a parameter would be missing from the plan cache's keys.
template <class Op>
consteval bool has_only_parameters() {
  const Op op{};
  int count = HasRank<Op> ? 1 : 0;
  for_each_parameter(op, [&](auto /*parameter*/, const auto& /*member*/) { ++count; });
  return count == count_members<Op>();
}

/// The facts about a call that do not depend on its input.
struct Record {
  Sizing sizing = Sizing::Product;
  Reduction reduction = Reduction::Average;
  Indices indices = Indices::None;
};

inline Record record_of(const Operator& any) {
  return std::visit(
      []<class Op>(const Op& op) {
        static_assert(has_only_parameters<Op>(), "add the new member to for_each_parameter");
        Record record{kSizingOf<Op>, reduction_of<Op>()};
        if constexpr (requires { op.indices; }) record.indices = op.indices;
        if constexpr (requires { op.mode; }) {
          if (op.mode == Mode::Area) record.reduction = Reduction::Average;
        }
        return record;
      },
      any);
}

/// Makes an operator that selects, and gives no indices, record the offsets for its gradient.
inline void record_offsets(Operator& any) {
  std::visit(
      [](auto& op) {
        if constexpr (requires { op.indices; }) {
          if (op.indices == Indices::None) op.indices = Indices::Offsets;
        }
      },
      any);
}

}  // namespace transom::core
