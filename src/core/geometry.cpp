// The names and output shapes of the operators, and the dispatch to the geometry of each.
#include "core/geometry.hpp"

#include <variant>

#include "core/float_mode.hpp"
#include "core/layout.hpp"

namespace transom {
namespace {

template <class Pool>
std::string ranked_name(std::string_view stem, const Pool& op) {
  return std::string(stem) + std::to_string(op.rank) + "d";
}

struct Namer {
  std::string operator()(const MaxPool& op) const { return ranked_name("max_pool", op); }
  std::string operator()(const AvgPool& op) const { return ranked_name("avg_pool", op); }
  std::string operator()(const AdaptiveMaxPool& op) const {
    return ranked_name("adaptive_max_pool", op);
  }
  std::string operator()(const AdaptiveAvgPool& op) const {
    return ranked_name("adaptive_avg_pool", op);
  }
  std::string operator()(const Interpolate& /*op*/) const { return "interpolate"; }
};

}  // namespace

std::string name_of(const Operator& op) { return std::visit(Namer{}, op); }

Dims output_shape(const Operator& op, const Dims& input_shape) {
  return core::geometry_of(name_of(op), op, input_shape, DType::Float32).output_shape;
}

namespace core {

Geometry geometry_of(std::string_view name, const Operator& op, const Dims& shape, DType dtype) {
  const StandardFloatMode standard;
  check_shape(name, "input", shape);
  return std::visit(
      [&]<class Op>(const Op& arguments) {
        if constexpr (std::is_same_v<Op, Interpolate>) {
          const bool precise = dtype == DType::Float64 || dtype == DType::UInt8;
          return geometry_of(name, arguments, shape, precise);
        } else {
          return geometry_of(name, arguments, shape);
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
