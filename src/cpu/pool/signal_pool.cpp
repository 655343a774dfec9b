// The `signal_pool` kernel: 1d pooling of a few long rows, and the gradients of its averages. It
// lists the windows of one piece of the rows at a time, so a new length costs nothing.
#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/rewrite.hpp"
#include "cpu/axes.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/pool/signal_pool_simd.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

using simd::Reducer;

// A piece has so many outputs, unless they would read more than so many inputs.
constexpr int64_t kPieceOutputs = 512;
constexpr int64_t kPieceInputs = 4096;
constexpr int64_t kLongestWindow = 1 << 16;
constexpr int64_t kLongestRow = 1 << 30;
// The other kernels' tables are soon repaid by more rows than this, or soon built for shorter ones.
constexpr int64_t kManyRows = 12;
constexpr int64_t kLongRow = 1024;
// A window of so many taps fills vectors by itself.
constexpr int64_t kWideWindow = 32;

class SignalPool final : public core::Program {
 public:
  explicit SignalPool(const WindowProblem& problem)
      : problem_(problem), forward_(forward_of(problem)) {
    const double step = shape_of(forward_, kWidth).step;
    const double outputs = std::min(real(kPieceOutputs), real(kPieceInputs) / step);
    piece_ =
        std::max<int64_t>(static_cast<int64_t>(outputs * (problem.is_backward() ? step : 1)), 1);
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t length = problem_.result_size(kWidth);
    const int64_t cost = core::saturating_product(forward_.result_elements(), 8 + axis_.taps);
    share_groups(
        context, ceil_div(length, piece_), problem_.batch * problem_.planes, cost,
        [&](int64_t piece, Range rows, Scratch& scratch) {
          fill(buffers, rows, {piece * piece_, std::min((piece + 1) * piece_, length)}, scratch);
        });
  }

 private:
  /// `rows` count on through the planes and items.
  void fill(const Buffers& buffers, Range rows, Range results, Scratch& scratch) const {
    const bool is_gradient = problem_.is_backward();
    const Range outputs = is_gradient ? Range{core::readers(axis_, results.first).first,
                                              core::readers(axis_, results.last - 1).last}
                                      : results;
    const Range padded{origin_of(axis_, outputs.first),
                       origin_of(axis_, outputs.last - 1) + axis_.span()};
    const Range inputs =
        is_gradient ? results
                    : Range{std::max<int64_t>(padded.first, 0), std::min(padded.last, axis_.in)};
    const Range sources = is_gradient ? outputs : inputs;
    const bool are_whole = slides(axis_) && padded.first >= 0 && padded.last <= axis_.in;
    std::optional<AxisTable> table;
    if (!are_whole || reducer_ != Reducer::Max) table.emplace(forward_, kWidth, outputs);

    const Sizes read{1, 1, 1, sources.last - sources.first, 1};
    const Sizes written{1, 1, 1, results.last - results.first, 1};
    const auto as_lanes = [&](const Box& box, const Sizes& size, int use) {
      return box.dtype == lanes_ ? box : allocate_box(scratch[use], lanes_, size, size[kX]);
    };
    const Box labels = allocate_box(scratch[Scratch::kLabels], DType::Int32, written, written[kX]);
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const Operands operands = operands_of(problem_, buffers, row / problem_.planes);
      const Sizes corner{row % problem_.planes, 0, 0, results.first, 0};
      const Box source = operands.source.from({corner[kPlane], 0, 0, sources.first, 0});
      const Box result = operands.result.from(corner);
      const Box from = as_lanes(source, read, Scratch::kValues);
      const Box to = as_lanes(result, written, Scratch::kOtherValues);
      if (from.data != source.data) copy_box(source, from, read, scratch);
      if (table) {
        (is_gradient ? simd::spread_windows : simd::pool_windows)(
            {reducer_, lanes_, table->windows, table->step, inputs, from.data, to.data,
             reinterpret_cast<int32_t*>(labels.data)});
      } else {
        simd::slide_maxima(
            {lanes_, written[kX], axis_.taps, axis_.stride, axis_.dilation, from.data, to.data});
      }
      if (to.data != result.data) copy_box(to, result, written, scratch);
      if (problem_.has_indices()) copy_box(labels, operands.indices.from(corner), written, scratch);
    }
  }

  WindowProblem problem_;
  WindowProblem forward_;
  Axis axis_ = problem_.axes[kWidth];
  Reducer reducer_ = reducer_of(problem_);
  DType lanes_ = problem_.dtype == DType::Float64 ? DType::Float64 : DType::Float32;
  int64_t piece_;  // In results.
};

Estimate estimate(const WindowProblem& problem) {
  const auto& [depth, height, width] = problem.axes;
  const Reducer reducer = reducer_of(problem);
  if (problem.pass == core::Pass::Select || reducer == Reducer::Match) {
    return Estimate::declined("it does not follow indices");
  }
  if (!core::is_unit(depth) || !core::is_unit(height) || problem.divisor_override != 0) {
    return Estimate::declined("it is not 1d pooling");
  }
  if (!is_floating(problem.dtype)) return Estimate::declined("its lanes are floating point");
  if (problem.inner > 1 || !problem.has_dense_rows()) {
    return Estimate::declined("a row's elements are not adjacent");
  }
  if (width.may_have_empty_window())
    return Estimate::declined("a window may lie wholly in padding");
  const int64_t longest = problem.is_backward() ? kLongestRow : kLongestWindow;
  if (width.span() > longest || std::max({width.in, width.out, width.stride}) > kLongestRow) {
    return Estimate::declined("a window or a row is too long");
  }
  if (is_too_long(most_terms(problem, kWidth))) return Estimate::declined(kSumsTooLong);

  if (std::max(width.in, width.out) < kLongRow) return Estimate::slow("its rows are short");
  const bool is_wide = width.taps >= kWideWindow;
  if (problem.is_backward() ? most_terms(problem, kWidth) >= kWideWindow : is_wide) {
    return Estimate::slow("it takes long windows tap by tap");
  }
  const bool is_double = problem.dtype == DType::Float64;
  // These fill vectors along a row, so they need no other rows.
  if (is_wide || (is_double && slides(width) && reducer == Reducer::Max)) return Estimate::suited();
  if (problem.batch * problem.planes >= kManyRows) return Estimate::slow("it has many rows");
  // The float32 kernels share their tables along a row, if its windows repeat every few inputs.
  return is_double || !slides(width) ? Estimate::suited()
                                     : Estimate::slow("its windows are regular");
}

}  // namespace

core::Kernel signal_pool_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<SignalPool>>(
      "signal_pool", {Reduction::Max, Reduction::Average});
}

}  // namespace transom::cpu
