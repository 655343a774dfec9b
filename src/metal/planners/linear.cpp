// Plans kernels/linear.metal.
#include <algorithm>
#include <bit>

#include "metal/planners/windows.hpp"

namespace transom::metal {
namespace {

using core::Product;

constexpr Size kMostRows = 16;

Estimate estimate(const Product& product) {
  if (product.dtype == DType::Float64) return Estimate::declined(kNoDouble);
  const auto fits = [](const Product::Matrix& matrix, Size rows, Size columns) {
    const Size last = reach(rows, matrix.row) + reach(columns, matrix.column);
    return std::max({last, rows, columns}) < kMostElements;
  };
  const bool all_fit = fits(product.source, product.rows, product.in_features) &&
                       fits(product.weight, product.out_features, product.in_features) &&
                       fits(product.bias, product.rows, product.out_features) &&
                       fits(product.result, product.rows, product.out_features);
  // A launch has fewer than 2^32 threads.
  const bool has_few_teams = ceil_div(product.rows, kMostRows) * product.out_features < 1 << 26;
  return all_fit && has_few_teams ? Estimate::suited() : Estimate::declined(kTooLarge);
}

Schedule plan(const Product& product, int /*variant*/) {
  const auto view = [](const Product::Matrix& matrix) {
    return view_of({0, 0, {0, matrix.row, 0}, matrix.column});
  };
  const auto rows = static_cast<Size>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min(product.rows, kMostRows))));
  const Size strips = ceil_div(product.rows, rows);
  const DType dtype = product.dtype;
  Launch launch{Shader({"linear"}, dtype, {dtype, dtype, dtype, dtype})};
  launch.shader.constant("kRows", rows);
  launch.buffers = {Buffer::Source, Buffer::Result, Buffer::Weight, Buffer::Bias};

  Numbers& numbers = launch.numbers;
  numbers.sites = static_cast<unsigned>(strips * product.out_features);
  numbers.channels = divisor_by(product.out_features);
  numbers.along[kHeight] = divisor_by(strips);
  numbers.along[kDepth] = numbers.along[kWidth] = numbers.planes = divisor_by(1);
  numbers.source = view(product.source);
  numbers.result = view(product.result);
  numbers.first = view(product.weight);
  numbers.second = view(product.bias);
  // The team decides the order of a sum, so it follows from the weight alone.
  const bool is_transposed = product.weight.column != 1 && product.weight.row == 1;
  numbers.team_bits = is_transposed ? 4 : 5;
  numbers.team_is_adjacent = is_transposed ? 0 : 1;
  numbers.rows = static_cast<int>(product.rows);
  numbers.in_features = static_cast<int>(product.in_features);
  numbers.has_bias = product.has_bias;
  return {{launch}};
}

}  // namespace

constinit const Planner kLinear = Planner::for_kind<Product, estimate, plan>("linear");

}  // namespace transom::metal
