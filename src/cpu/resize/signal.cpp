// The `signal` kernel: linear resizing along the width alone, and the gradients of that and of
// nearest. It keeps no tables, so any length will do, and a new one costs nothing.
#include <algorithm>
#include <cstdint>

#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/resize/signal_simd.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

// The taps of so many outputs stay in the first-level cache while the rows pass.
constexpr int64_t kPieceOutputs = 1024;
constexpr double kShortestPiece = 64;
constexpr double kLongestPiece = 4096;
// Finding an output's taps costs about as much as applying them to a few rows.
constexpr int64_t kGroupRows = 64;
// An entry of another kernel's table takes as long to build as it saves over so many outputs.
constexpr int64_t kOutputsPerEntry = 96;
constexpr int64_t kLaneBytes = 8;

int64_t rows_in(const WindowProblem& problem) {
  return problem.result_elements() / problem.result_size(kWidth);
}

class Signal final : public core::Program {
 public:
  explicit Signal(const WindowProblem& problem) : problem_(problem) {
    const Axis& axis = problem.axes[kWidth];
    const double inputs = real(kPieceOutputs) * real(axis.in) / real(axis.out);
    const double piece =
        problem.is_backward() ? std::clamp(inputs, kShortestPiece, kLongestPiece) : kPieceOutputs;
    pieces_ = ceil_div(length_, static_cast<int64_t>(piece));
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t rows = rows_in(problem_);
    const int64_t groups = ceil_div(rows, kGroupRows);
    const int64_t cost = core::saturating_product(std::max(problem_.axes[kWidth].out, length_),
                                                  3 * rows + 8 * groups);
    share_groups(context, groups, pieces_, cost, [&](int64_t group, Range some, Scratch& scratch) {
      for (int64_t piece = some.first; piece < some.last; ++piece) {
        fill(buffers, {group * kGroupRows, std::min((group + 1) * kGroupRows, rows)},
             {start_of(piece), start_of(piece + 1)}, scratch);
      }
    });
  }

 private:
  /// Pieces are even, so that each is at least a vector long.
  [[nodiscard]] int64_t start_of(int64_t piece) const {
    return length_ / pieces_ * piece + std::min(piece, length_ % pieces_);
  }

  /// `rows` count on through the sheets, planes and items.
  void fill(const Buffers& buffers, Range rows, Range results, Scratch& scratch) const {
    const Axis& axis = problem_.axes[kWidth];
    const Range outputs = problem_.is_backward() ? Range{core::readers(axis, results.first).first,
                                                         core::readers(axis, results.last - 1).last}
                                                 : results;
    const int64_t count = outputs.last - outputs.first;
    simd::SignalRows job{};
    job.taps = {problem_.dtype, outputs, scratch[Scratch::kOffsets].reserve_array<int64_t>(count),
                scratch[Scratch::kDivisors].reserve(2 * count * kLaneBytes)};
    job.results = results;
    job.pairs =
        scratch[Scratch::kValues].reserve(2 * (results.last - results.first + 1) * kLaneBytes);
    job.gradients = scratch[Scratch::kOtherValues].reserve(count * kLaneBytes);
    simd::find_taps(axis, job.taps);

    // A job's rows are evenly spaced: those of a sheet or, if it has only one, those of the planes.
    const Sizes size = result_sizes(problem_);
    const int dim = size[kY] > 1 ? kY : size[kZ] > 1 ? kZ : kPlane;
    for (int64_t row = rows.first; row < rows.last; row += job.rows) {
      const int64_t plane = row / size[kY] / size[kZ];
      const Sizes at{plane % size[kPlane], row / size[kY] % size[kZ], row % size[kY], 0, 0};
      const Operands operands = operands_of(problem_, buffers, plane / size[kPlane]);
      job.rows = std::min(rows.last - row, size[dim] - at[dim]);
      job.source = operands.source.from(at).data;
      job.source_pitch = operands.source.strides[dim];
      job.result = operands.result.from(at).data;
      job.result_pitch = operands.result.strides[dim];
      problem_.is_backward() ? simd::spread_pairs(job) : simd::blend_pairs(job);
    }
  }

  WindowProblem problem_;
  int64_t length_ = problem_.result_size(kWidth);
  int64_t pieces_;
};

Estimate estimate(const WindowProblem& problem) {
  const auto& [depth, height, width] = problem.axes;
  const bool has_pairs =
      width.sampling == core::Sampling::Linear || (width.picks() && problem.is_backward());
  if (!has_pairs || !depth.copies() || !height.copies() || width.copies() || width.in < 2) {
    return Estimate::declined(
        "it is not linear, or the gradient of nearest, along the width alone");
  }
  if (!is_floating(problem.dtype)) return Estimate::declined("it sums in floating point");
  if (problem.inner > 1 || !problem.has_dense_rows()) {
    return Estimate::declined("a row's elements are not adjacent");
  }
  if (problem.result_size(kWidth) < float_lanes()) {
    return Estimate::declined("a row does not fill a vector");
  }
  if (is_too_long(most_terms(problem, kWidth))) return Estimate::declined(kSumsTooLong);
  const int64_t rows = rows_in(problem);
  const int64_t length = problem.result_size(kWidth);
  if (length > kLongestStoredAxis ||
      rows * width.out < kOutputsPerEntry * std::max(length, width.out))
    return Estimate::suited();
  const Costs& cost = costs();
  return Estimate::timed(real(rows) * real(width.out) *
                         (problem.is_backward() ? cost.signal_gradient : cost.signal_output));
}

}  // namespace

core::Kernel signal_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Signal>>("signal",
                                                                        {Reduction::Resize});
}

}  // namespace transom::cpu
