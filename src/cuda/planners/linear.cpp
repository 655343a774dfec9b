// Plans the kernels that share kernels/linear.cuh: matrix products of few rows.
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

using core::Product;

constexpr Size kRowsPerBlock = 16;

/// Choices that do not change the order of a sum.
struct Effort {
  Size features = 1;  // Per block.
  Size turns_in_flight = 1;
  int resident_blocks = 1;

  bool operator==(const Effort&) const = default;
};

Size power_of_two_in(Size value, Size low, Size high) {
  return power_of_two_above(std::clamp(value, low, high));
}

Size row_bytes(const Product& product) { return product.in_features * size_of(product.dtype); }

/// Whether a row holds no whole number of 16-byte packs.
bool is_ragged(const Product& product) { return row_bytes(product) % 16 != 0; }

/// Whether the matrix's rows load 16 bytes at a time.
bool packs(const Product& product, const Product::Matrix& matrix) {
  return matrix.column == 1 && matrix.row * size_of(product.dtype) % 16 == 0 && !is_ragged(product);
}

struct Template {
  const char* file;
  const char* name;
  bool weights_pack;
  Size prefetched_bytes = 0;  // Of each weight row.
};

Schedule schedule_for(const Product& product, const Template& kernel, Size threads, Size split,
                      Size rows, const Effort& effort, Size shared_bytes) {
  const auto matrix = [](const Product::Matrix& from) { return Matrix{from.row, from.column}; };

  const Size row_groups = ceil_div(product.rows, kRowsPerBlock);
  const LinearArguments arguments{
      product.rows,           product.in_features,    product.out_features,
      matrix(product.source), matrix(product.weight), matrix(product.bias),
      matrix(product.result), divisor_by(row_groups), product.has_bias};
  Stub stub(kernel.file, kernel.name, "LinearArguments", static_cast<int>(threads));
  stub.resident_blocks(effort.resident_blocks)
      .alias("Element", product.dtype)
      .constant("kSplit", split)
      .constant("kRows", rows)
      .constant("kFeatures", effort.features)
      .constant("kTurnsInFlight", effort.turns_in_flight)
      .constant("kPrefetchedBytes", kernel.prefetched_bytes)
      .flag("kDenseRows", product.source.column == 1 && product.weight.column == 1)
      .flag("kRagged", is_ragged(product))
      .flag("kInputsPack", packs(product, product.source))
      .flag("kWeightsPack", kernel.weights_pack);
  const Size blocks = row_groups * ceil_div(product.out_features, effort.features);
  return {
      {Launch(std::move(stub), arguments, blocks, shared_bytes)},
      concat(effort.features, " features per block, ", effort.turns_in_flight, " turns at once")};
}

Estimate estimate_dot(const Product& product, const Hardware& /*hardware*/) {
  if (ceil_div(product.rows, kRowsPerBlock) * product.out_features > INT32_MAX) {
    return Estimate::declined("the result needs more blocks than a launch can have");
  }
  return Estimate::suited();
}

Estimate estimate_tensor(const Product& product, const Hardware& hardware) {
  if (size_of(product.dtype) != 2 || hardware.architecture < 80) {
    return Estimate::declined("it needs a 16-bit dtype and compute capability 8.0");
  }
  return estimate_dot(product, hardware);
}

Estimate estimate_columns(const Product& product, const Hardware& hardware) {
  if (product.weight.row != 1 || product.weight.column == 1) {
    return Estimate::declined("it needs a transposed weight");
  }
  return estimate_dot(product, hardware);
}

std::optional<Schedule> plan_columns(const Product& product, const Hardware& hardware,
                                     int variant) {
  constexpr Size kWarps = 8;
  const Size each = 16 / sum_bytes(product.dtype);
  // A block reads at least a sector of each weight column, and more while the device stays full.
  const Size features = power_of_two_in(product.out_features / (hardware.multiprocessors * 3),
                                        32 / size_of(product.dtype), 8 * each);
  const Size rows = power_of_two_in(product.rows, 1, kRowsPerBlock);
  const bool weights_pack = product.weight.column % each == 0 && product.out_features % each == 0;
  // Elements that load one at a time each take a register.
  const bool all_pack = weights_pack && packs(product, product.source);
  const auto turns = pick_variant<Size>(all_pack || rows <= 4 ? 2 : 1, {1}, variant);
  if (!turns) return std::nullopt;
  return schedule_for(product, {"column_linear.cuh", "ColumnLinear", weights_pack}, kWarps * 32,
                      kWarps, rows, {features, *turns},
                      kWarps * rows * features * sum_bytes(product.dtype));
}

std::optional<Schedule> plan_tensor(const Product& product, const Hardware& hardware, int variant) {
  constexpr Size kTurnBytes = 256;
  // More warps share a row where each multiprocessor has a single block.
  const Size most_split = product.out_features <= Size{hardware.multiprocessors} * 8 ? 16 : 8;
  const Size split = power_of_two_in((product.in_features + 127) / 256, 1, most_split);
  const Size rows = product.rows > 8 ? 16 : 8;
  const bool streams = packs(product, product.weight);
  const auto effort_of = [&](Size features, Size turns) {
    const Size resident = !streams ? 1 : features > 8 || rows > 8 ? 24 / split : 0;
    return Effort{features, turns, static_cast<int>(resident)};
  };
  // How full the waves of blocks are, since a last one that is nearly empty costs a whole one.
  const auto fullness = [&](Size features, Size per_multiprocessor) {
    const Size blocks = ceil_div(product.out_features, features);
    return real(blocks) / real(round_up(blocks, hardware.multiprocessors * per_multiprocessor));
  };
  // Sixteen features read the input half as often, and eight spread better over the device.
  const bool narrow = product.out_features < Size{hardware.multiprocessors} * 16;
  const bool tall =
      !narrow && (rows > 8 || split < 8 || !streams || fullness(16, 3) > fullness(8, 4) + 0.2);
  const Size standard_features = tall ? 16 : 8;
  const Effort standard =
      effort_of(standard_features, streams && split * standard_features < 128 ? 2 : 1);
  std::vector<Effort> others;
  for (const Size features : {8, 16}) {
    for (Size turns = 1; turns <= (streams ? 3 : 1); ++turns) {
      if (split * features * turns * kTurnBytes <= kSharedBytes)
        others.push_back(effort_of(features, turns));
    }
  }
  const auto effort = pick_variant(standard, others, variant);
  if (!effort) return std::nullopt;
  return schedule_for(
      product, {"tensor_linear.cuh", "TensorLinear", streams, streams ? 1024 : 4096}, split * 32,
      split, rows, *effort, split * effort->features * effort->turns_in_flight * kTurnBytes);
}

std::optional<Schedule> plan_dot(const Product& product, const Hardware& hardware, int variant) {
  const Size features_each = product.out_features / hardware.multiprocessors;
  const Size loads = row_bytes(product) / 16;
  // The fewer the features, the more warps share each.
  const Size split = power_of_two_in(loads / 96, 1,
                                     features_each < 4   ? 16
                                     : features_each < 8 ? 8
                                                         : 4);
  const Size warps = std::max<Size>(split, 4);
  const Size teams = warps / split;
  const Size rows = power_of_two_in(product.rows, 1, kRowsPerBlock);
  const Size most_each = 256 / sum_bytes(product.dtype) / rows;
  std::vector<Effort> others;
  for (const Size each : {1, 2, 4}) {
    for (const Size turns : {1, 2, 4}) {
      if (each <= most_each && each * turns * rows <= 128) others.push_back({each * teams, turns});
    }
  }
  // Many inputs are worth sharing among more features, as far as that leaves the device full.
  const bool gathers = rows > 2 && !packs(product, product.source);
  const Size wanted_each = rows > 4 || gathers               ? (features_each < 2 ? 2 : 4)
                           : rows == 1 && features_each < 16 ? 1
                                                             : 2;
  // The sums of many rows leave few registers, and 16 warps fewer still.
  const bool takes_two = rows <= 4 ? !gathers : !gathers && split < 8 && loads > split * 96;
  const auto effort = pick_variant(
      Effort{std::min(wanted_each, most_each) * teams, takes_two ? 2 : 1}, others, variant);
  if (!effort) return std::nullopt;
  return schedule_for(
      product,
      {"dot_linear.cuh", "DotLinear", packs(product, product.weight), loads > 512 ? 4096 : 0},
      warps * 32, split, rows, *effort, split * rows * effort->features * sum_bytes(product.dtype));
}

}  // namespace

constinit const Planner kColumnLinear =
    Planner::for_kind<Product, estimate_columns, plan_columns>("column_linear");
constinit const Planner kTensorLinear =
    Planner::for_kind<Product, estimate_tensor, plan_tensor>("tensor_linear");
constinit const Planner kDotLinear =
    Planner::for_kind<Product, estimate_dot, plan_dot>("dot_linear");

}  // namespace transom::cuda
