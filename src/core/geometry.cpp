// The names and output shapes of the operators, and the dispatch to the geometry of each.
#include "core/geometry.hpp"

#include <variant>

#include "core/float_mode.hpp"
#include "core/layout.hpp"
#include "core/parameters.hpp"

namespace transom {

std::string name_of(const Operator& any) {
  return std::visit(
      []<class Op>(const Op& op) {
        std::string name(Op::kFamily);
        if constexpr (core::HasRank<Op>) name += std::to_string(op.rank) + "d";
        return name;
      },
      any);
}

Dims output_shape(const Operator& op, const Dims& input_shape) {
  return core::geometry_of(name_of(op), op, input_shape, DType::Float32).output_shape;
}

namespace core {
namespace {

template <class Op>
SlidingWindows sliding_windows_of(const Op& op) {
  SlidingWindows windows{op.rank, op.kernel_size, op.stride, op.padding, op.ceil_mode};
  if constexpr (requires { op.dilation; }) windows.dilation = op.dilation;
  if constexpr (requires { op.count_include_pad; })
    windows.count_include_pad = op.count_include_pad;
  if constexpr (requires { op.divisor_override; }) windows.divisor_override = op.divisor_override;
  return windows;
}

}  // namespace

Geometry geometry_of(std::string_view name, const Operator& op, const Dims& shape, DType dtype) {
  const StandardFloatMode standard;
  check_shape(name, "input", shape);
  return std::visit(
      [&]<class Op>(const Op& each) {
        if constexpr (kSizingOf<Op> == Sizing::Sliding) {
          return sliding_geometry(name, reduction_of<Op>(), sliding_windows_of(each), shape);
        } else if constexpr (kSizingOf<Op> == Sizing::Adaptive) {
          return adaptive_geometry(name, reduction_of<Op>(), each.rank, each.output_size, shape);
        } else {
          const bool precise = dtype == DType::Float64 || dtype == DType::UInt8;
          return resize_geometry(name, each, shape, precise);
        }
      },
      op);
}

void finish(std::string_view name, Geometry& geometry, const Dims& shape) {
  geometry.output_shape = shape;
  for (int back = 1; back <= geometry.rank; ++back) {
    geometry.output_shape[shape.size() - back] = geometry.axes[3 - back].out;
  }
  check_shape(name, "the output", geometry.output_shape);
}

}  // namespace core
}  // namespace transom
