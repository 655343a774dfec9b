// Plans a copy of linear's input into the workspace, and another kernel to run on that. Every block
// reads the whole input, which is slow unless its features are adjacent.
#include "core/call.hpp"
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

using core::Product;

/// Fewer multiplications are over before a second launch would be.
constexpr double kLeastMultiplications = 1 << 23;

/// A resize of the input's rows to their own length.
core::Problem copy_of_input(const Product& product) {
  const Dims shape{1, product.rows, product.in_features};
  const TensorSpec input{
      product.dtype, product.device, shape, {0, product.source.row, product.source.column}};
  const TensorSpec dense = contiguous(product.dtype, shape, product.device);
  const Interpolate same_size{.size = {product.in_features}};
  return core::window_call(same_size, Pass::Forward, input, nullptr, {&dense}).problem;
}

Estimate estimate(const Product& product, const Hardware& hardware) {
  if (product.source.column == 1) return Estimate::declined("the input's rows are dense already");
  if (product.rows * product.in_features > kMostResults ||
      !kNearest.estimate(copy_of_input(product), hardware).can_run() ||
      !kDotLinear.estimate(product, hardware).can_run()) {
    return Estimate::declined("the product is too large");
  }
  return real(product.result_elements()) * real(product.in_features) < kLeastMultiplications
             ? Estimate::slow("the product is too small for a second launch")
             : Estimate::suited();
}

std::optional<Schedule> plan(const Product& product, const Hardware& hardware, int variant) {
  Product dense = product;
  dense.source = {product.in_features, 1};
  std::optional<Schedule> schedule = delegated(dense, hardware, variant);
  if (!schedule) return std::nullopt;
  schedule->launches.front().source_in_workspace = 0;
  Launch copy =
      kNearest.build(copy_of_input(product), hardware, kFlexible).value().launches.front();
  copy.result_in_workspace = 0;
  schedule->launches.insert(schedule->launches.begin(), std::move(copy));
  schedule->workspace_bytes = product.rows * product.in_features * size_of(product.dtype);
  return schedule;
}

}  // namespace

constinit const Planner kDenseInput = Planner::for_kind<Product, estimate, plan>("dense_input");

}  // namespace transom::cuda
