// The `columnwise` kernel: `linear` with neighbouring results in the lanes, for weights that are
// transposed, or whose rows are too short for dot products and so are transposed here.
#include <algorithm>
#include <cstdint>

#include "cpu/box.hpp"
#include "cpu/kernels.hpp"
#include "cpu/linear/columnwise_simd.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

using core::Product;
using simd::kColumnPadding;

constexpr int64_t kMostRows = 16;
// The sums of one job stay in the second-level cache, and a copy of its weights in the first.
constexpr int64_t kMostSums = 32768;
constexpr int64_t kMostCopiedWeights = 4096;
// Up to this length, transposing a row of weights costs less than adding up a vector's lanes.
constexpr int64_t kShortRow = 64;

class Columnwise final : public core::Program {
 public:
  explicit Columnwise(const Product& product) : product_(product) {}

  void run(const Buffers& buffers, const Context& context) const override {
    const int64_t features = product_.out_features;
    const int64_t cost =
        core::saturating_product(features * (product_.in_features + 4), product_.rows / 4 + 1) / 2;
    // The last unit takes the remainder too, so that none is shorter than a vector.
    const int64_t units = std::max<int64_t>(features / kColumnPadding, 1);
    const auto start_of = [&](int64_t unit) {
      return unit == units ? features : unit * kColumnPadding;
    };
    const int64_t widest = copies_weights_ ? kMostCopiedWeights / product_.in_features
                                           : kMostSums / std::min(product_.rows, kMostRows);
    // Columns are read faster in long runs, so a thread takes one range of them.
    const int64_t threads = threads_for(context, cost);
    const int64_t each = core::even_share(ceil_div(units, threads), widest / kColumnPadding);
    share(context, ceil_div(units, each), cost, [&](int64_t first, int64_t last) {
      Scratch scratch;
      for (int64_t m = 0; m < product_.rows; m += kMostRows) {
        const Range rows{m, std::min(m + kMostRows, product_.rows)};
        const std::byte* input = input_as_lanes(buffers, rows, scratch);
        for (int64_t at = first; at < last; ++at) {
          multiply(buffers, input, rows,
                   {start_of(at * each), start_of(std::min((at + 1) * each, units))}, scratch);
        }
      }
    });
  }

 private:
  [[nodiscard]] Box matrix_at(const void* data, Product::Matrix strides, int64_t row,
                              int64_t column) const {
    return view_of(data, product_.dtype, {0, 0, strides.row, strides.column, 0})
        .from({0, 0, row, column, 0});
  }

  const std::byte* input_as_lanes(const Buffers& buffers, Range rows, Scratch& scratch) const {
    const Sizes size{1, 1, rows.last - rows.first, product_.in_features, 1};
    const Box input = allocate_box(scratch[Scratch::kValues], lanes_, size, size[kX]);
    copy_box(matrix_at(buffers.source, product_.source, rows.first, 0), input, size, scratch);
    return input.data;
  }

  void multiply(const Buffers& buffers, const std::byte* input, Range rows, Range features,
                Scratch& scratch) const {
    const int64_t count = features.last - features.first;
    const int64_t padded = round_up(count, kColumnPadding);
    Box weights =
        matrix_at(buffers.weight, {product_.weight.column, product_.weight.row}, 0, features.first);
    if (copies_weights_) {
      const Sizes size{1, 1, product_.in_features, count, 1};
      const Box copy = allocate_box(scratch[Scratch::kColumns], product_.dtype, size, padded);
      copy_box(weights, copy, size, scratch);
      weights = copy;
    }
    simd::multiply_columns({
        .dtype = product_.dtype,
        .rows = rows.last - rows.first,
        .length = product_.in_features,
        .features = count,
        .input = input,
        .weights = weights.data,
        .weight_pitch = weights.strides[kY],
        .bias = product_.has_bias != 0
                    ? matrix_at(buffers.bias, product_.bias, rows.first, features.first).data
                    : nullptr,
        .bias_pitch = product_.bias.row,
        .result = matrix_at(buffers.result, product_.result, rows.first, features.first).data,
        .result_pitch = product_.result.row,
        .sums = scratch[Scratch::kPartials].reserve((rows.last - rows.first) * padded *
                                                    size_of(lanes_)),
    });
  }

  Product product_;
  DType lanes_ = product_.dtype == DType::Float64 ? DType::Float64 : DType::Float32;
  bool copies_weights_ = product_.weight.row != 1;
};

/// The number of rows must play no part, since a row's bits must not depend on its batch.
Estimate estimate(const Product& product) {
  if (product.in_features == 0) return Estimate::declined("there is nothing to multiply");
  if (product.weight.row != 1 && product.in_features > kShortRow) {
    return Estimate::declined("the weights are not transposed, and their rows are long");
  }
  if (product.out_features < float_lanes()) {
    return Estimate::declined("a row of the result does not fill a vector");
  }
  if (product.result.column != 1 || (product.has_bias != 0 && product.bias.column != 1)) {
    return Estimate::declined("the rows of the result or the bias have gaps");
  }
  return Estimate::suited();
}

}  // namespace

core::Kernel columnwise_kernel() {
  return core::Kernel::for_kind<Product, estimate, build_one_variant<Columnwise, Product>>(
      "columnwise");
}

}  // namespace transom::cpu
