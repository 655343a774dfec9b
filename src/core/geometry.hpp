// From an operator's arguments and the input's shape to its axes.
#pragma once

#include <array>
#include <string_view>

#include "core/check.hpp"
#include "core/window_problem.hpp"
#include "transom/operators.hpp"

namespace transom::core {

struct Geometry {
  Reduction reduction = Reduction::Max;
  int rank = 0;  // The last `rank` of `axes` are the tensor's; the others are unit axes.
  std::array<Axis, 3> axes{};
  Dims output_shape;
  std::int64_t divisor_override = 0;  // Zero means none.
};

/// The arguments of any pooling by sliding windows.
struct SlidingWindows {
  int rank = 0;
  Dims kernel_size;
  Dims stride;
  Padding padding;
  bool ceil_mode = false;
  Dims dilation{1};
  bool count_include_pad = false;
  std::optional<std::int64_t> divisor_override{};
};

Geometry sliding_geometry(std::string_view name, Reduction reduction, const SlidingWindows& op,
                          const Dims& shape);
Geometry adaptive_geometry(std::string_view name, Reduction reduction, int rank,
                           const OutputSize& output_size, const Dims& shape);
/// `precise` asks for double coordinates, as float64 and uint8 data do.
Geometry resize_geometry(std::string_view name, const Interpolate& op, const Dims& shape,
                         bool precise);

Geometry geometry_of(std::string_view name, const Operator& op, const Dims& shape, DType dtype);

Axis adaptive_axis(std::string_view name, std::int64_t in, std::int64_t out);

/// Sets the output's shape from the axes, and checks its size.
void finish(std::string_view name, Geometry& geometry, const Dims& shape);

/// `list` with one entry per axis.
template <class T>
SmallList<T> per_axis(std::string_view name, std::string_view argument, const SmallList<T>& list,
                      int rank) {
  if (list.size() == rank) return list;
  if (list.size() != 1) {
    refuse(name, argument, " must have one entry", rank > 1 ? concat(" or ", rank) : "", ", got ",
           list);
  }
  SmallList<T> repeated;
  for (int axis = 0; axis < rank; ++axis) repeated.push_back(list[0]);
  return repeated;
}

}  // namespace transom::core
