#include "support/random.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <vector>

namespace transom::test {

using std::int64_t;

DType Random::floating_dtype() {
  return choose({DType::Float32, DType::Float32, DType::Float16, DType::BFloat16, DType::Float64});
}

Dims Random::shape(int rank, bool may_be_unbatched) {
  // Sizes straddle every vector width, and now and then are enough for several tiles and threads.
  Dims shape{between(1, 3), choose<int64_t>({1, 1, 2, 3, 3, 4, 7, 8, 16, 19, 33, 70, 150})};
  int64_t room = (one_in(8) ? 60000 : 4000) / shape[0] / shape[1];
  std::vector<int64_t> sides;
  for (int left = rank; left > 0; --left) {
    const auto even = static_cast<int64_t>(std::pow(static_cast<double>(room), 1.0 / left));
    const int64_t most = choose<int64_t>({2, 9, even, even, 2 * even, 2 * even, room});
    sides.push_back(between(most / 3 + 1, most + 1));
    room /= sides.back();
  }
  std::rotate(sides.begin(), sides.begin() + between(0, rank - 1), sides.end());
  if (may_be_unbatched && one_in(8)) shape = {shape[1]};
  for (const int64_t side : sides) shape.push_back(side);
  return shape;
}

template <class Pool>
Pool Random::sliding(int rank, const Dims& shape) {
  Pool op{.rank = rank, .ceil_mode = one_in(3)};
  Dims dilation;
  Dims before;
  Dims after;
  const bool per_side = one_in(5);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t in = shape[shape.size() - rank + axis];
    const int64_t kernel =
        one_in(12) ? in : between(1, choose<int64_t>({3, 3, 5, 90 / rank / rank}));
    op.kernel_size.push_back(kernel);
    op.stride.push_back(choose<int64_t>({1, 1, 2, 2, kernel, between(1, 6)}));
    dilation.push_back(std::is_same_v<Pool, MaxPool> && one_in(4) ? between(2, 4) : 1);
    const int64_t most = per_side ? (kernel - 1) * dilation[axis] : kernel / 2;
    before.push_back(kernel == in ? 0 : choose({int64_t{0}, most, between(0, most)}));
    after.push_back(between(0, most));
  }
  op.padding = per_side ? Padding::per_side(before, after) : Padding::symmetric(before);
  if (one_in(10)) op.padding = Padding::same();
  if constexpr (std::is_same_v<Pool, MaxPool>) {
    op.dilation = dilation;
    op.indices = choose({Indices::None, Indices::Flat, Indices::Offsets});
  } else {
    op.count_include_pad = one_in(2);
    if (rank > 1 && one_in(5)) op.divisor_override = choose({-3, 1, 7});
  }
  return op;
}

int64_t Random::output_size(int64_t in) {
  return choose<int64_t>(
      {1, in, 2 * in, in / 2 + 1, between(1, 7), between(1, in), between(1, 2 * in + 9)});
}

Interpolate Random::resize(int rank, const Dims& shape, Kind kind) {
  Interpolate op{.mode = choose({Mode::Nearest, Mode::NearestExact})};
  if (kind == Kind::Filter) {
    op.mode = rank == 2 ? choose({Mode::Bilinear, Mode::Bicubic, Mode::Lanczos})
                        : (rank == 1 ? Mode::Linear : Mode::Trilinear);
    op.antialias = op.mode == Mode::Lanczos || one_in(2);
    op.align_corners = op.mode != Mode::Lanczos && one_in(3);
    if (one_in(8)) op = {.mode = Mode::Area};
  }
  const bool scales = one_in(4);
  op.recompute_scale_factor = scales && one_in(3);
  for (int axis = 2; axis < shape.size(); ++axis) {
    scales ? op.scale_factor.push_back(static_cast<double>(between(10, 250)) / 100)
           : op.size.push_back(output_size(shape[axis]));
  }
  return op;
}

Case Random::problem(Kind kind) {
  const int rank = choose({1, 2, 2, 2, 3});
  const Dims sizes = shape(rank, kind < Kind::Nearest);
  const DType floating = floating_dtype();
  const DType any = one_in(3) ? static_cast<DType>(between(0, 8)) : floating;
  OutputSize outputs;
  const bool is_global = one_in(4);
  for (int axis = sizes.size() - rank; axis < sizes.size(); ++axis) {
    outputs.push_back(is_global ? 1 : output_size(sizes[axis]));
  }
  switch (kind) {
    case Kind::MaxPool:
      return {sliding<MaxPool>(rank, sizes), one_in(12) ? DType::UInt8 : any, sizes};
    case Kind::AvgPool:
      return {sliding<AvgPool>(rank, sizes), floating, sizes};
    case Kind::AdaptiveMaxPool:
      return {
          AdaptiveMaxPool{rank, outputs, choose({Indices::None, Indices::Flat, Indices::Offsets})},
          any, sizes};
    case Kind::AdaptiveAvgPool:
      return {AdaptiveAvgPool{rank, outputs}, floating, sizes};
    case Kind::Nearest:
      return {resize(rank, sizes, kind), any, sizes};
    default:
      return {resize(rank, sizes, kind), one_in(3) ? DType::UInt8 : floating, sizes};
  }
}

TensorSpec Random::layout(DType dtype, const Dims& shape, bool is_written) {
  const int axes = shape.size();
  std::vector<int> slowest_first(axes);
  std::iota(slowest_first.begin(), slowest_first.end(), 0);
  if (axes > 2 && one_in(2)) {
    std::rotate(slowest_first.begin() + 1, slowest_first.begin() + 2, slowest_first.end());
  }
  const bool is_dense = !one_in(3);
  if (!is_dense && one_in(4)) {
    const int64_t other = between(0, axes - 1);
    std::swap(slowest_first[between(0, axes - 1)], slowest_first[other]);
  }
  TensorSpec spec{dtype, {}, shape, shape};
  int64_t stride = 1;
  for (auto axis = slowest_first.rbegin(); axis != slowest_first.rend(); ++axis) {
    if (!is_dense && one_in(8)) stride *= 2;
    const bool is_odd = !is_dense && one_in(6);
    spec.strides[*axis] = is_odd ? stride * between(-1, is_written ? -1 : 0) : stride;
    stride *= std::max<int64_t>(shape[*axis], 1) + (is_dense ? 0 : choose({0, 0, 1, 3}));
  }
  return spec;
}

Array Random::array(const TensorSpec& spec) {
  return Array(spec, choose({Array::Against::Start, Array::Against::End}));
}

double Random::value(DType dtype, int64_t rarity_of_specials) {
  const bool is_special = rarity_of_specials > 0 && one_in(rarity_of_specials);
  if (is_floating(dtype)) {
    // The reference would underflow on float64's own subnormals.
    const double subnormal = tiniest_of(std::min(dtype, DType::Float32));
    if (is_special) return choose({std::nan(""), HUGE_VAL, -HUGE_VAL, -HUGE_VAL, subnormal, 3.0});
    if (rarity_of_specials > 0) return choose({0.0, -0.0, -1.0, -2.5});
    return std::ldexp(static_cast<double>(between(-(int64_t{1} << 52), int64_t{1} << 52)), -50);
  }
  if (dtype == DType::Bool) return one_in(8) ? 1 : 0;
  // At most 53 bits, so that float64 holds the value.
  const int bits = 8 * size_of(dtype);
  const int digits = rarity_of_specials > 0 && !is_special ? 2 : std::min(bits, 53);
  const double lowest = dtype < DType::Int8 ? 0 : -std::ldexp(1, bits - 1);
  return lowest +
         std::ldexp(static_cast<double>(between(0, (int64_t{1} << digits) - 1)), bits - digits);
}

Array Random::filled(const TensorSpec& spec, bool has_ties) {
  const int64_t rarity = has_ties ? choose({2, 20, 500, 1 << 30}) : 0;
  Values values(element_count(spec.shape));
  for (double& element : values) element = value(spec.dtype, rarity);
  Array result = array(spec);
  result.assign(values);
  return result;
}

}  // namespace transom::test
