// The `rowwise` kernel: pooling and the gradients of averages, with neighbouring results in the
// lanes. One pass folds rows across into a line cache, and a second gathers results down from it.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "core/check.hpp"
#include "core/opposed.hpp"
#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/pool/rowwise/plan.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

// The floats that a step adds to the line cache.
constexpr std::array<int64_t, 3> kBudgets{6144, 512, 24576};
constexpr int64_t kLongestPermutedRow = 1 << 16;
constexpr double kSecondLevelFloats = 1 << 18;
constexpr double kMostCacheFloats = 1 << 21;

class Rowwise final : public core::Program {
 public:
  Rowwise(const WindowProblem& problem, int64_t budget) : plan_(problem, budget) {}

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(plan_.problem, buffers);
    const int64_t cost = 2 * (plan_.problem.source_elements() + plan_.problem.result_elements());
    share(context, plan_.steps(), cost, [&](int64_t first, int64_t last) {
      run_steps(plan_, buffers, {first, last});
    });
  }

  [[nodiscard]] std::string describe() const override {
    constexpr std::array kMethods{"loads", "permutations", "shifts"};
    const auto& [depth, height] = plan_.cache.axes;
    return core::concat(
        kMethods[static_cast<std::size_t>(plan_.row.method)], " in ", plan_.row.levels.size() + 1,
        " passes, groups of ", plan_.group, "; steps of ",
        Dims{plan_.cache.planes, depth.band, height.band, plan_.row.tables[0].results});
  }

  [[nodiscard]] std::size_t table_bytes() const override { return plan_.table_bytes(); }

 private:
  RowwisePlan plan_;
};

bool has_small_row_tables(const WindowProblem& problem) {
  const Axis& width = problem.axes[kWidth];
  const int64_t row = std::max(width.in, width.out) + 2 * width.span();
  // The strips of a sliding axis share their tables, and need be only a few windows wide.
  const int64_t tabled = slides(width) ? std::min(row, 8 * (width.span() + width.stride)) : row;
  return tabled <= kLongestPermutedRow / problem.inner && has_small_tables(problem, 2);
}

double nanoseconds(const WindowProblem& problem) {
  const Costs& cost = costs();
  const RowWork work = work_per_row(problem);
  double per_row =
      work.copied_vectors * for_target(cost.rowwise_copy, cost.rowwise_copy_avx512) +
      work.permutations * for_target(cost.rowwise_permutation, cost.rowwise_permutation_avx512) +
      work.folded_taps * cost.rowwise_tap_across;
  // A bundle of strips of such wide pixels overflows the first-level cache.
  if (problem.inner >= 128 && choose_row_method(problem) == RowMethod::Load) {
    per_row *= cost.rowwise_wide_pixel_factor;
  }
  // Copying less than a vector takes masks, or a detour through memory.
  if (work.copied_vectors > 0 && problem.source_size(kWidth) * problem.inner < float_lanes()) {
    per_row += cost.rowwise_short_row;
  }
  double rows = real(problem.batch * problem.planes);
  for (const int axis : {kDepth, kHeight}) {
    rows *= std::min(real(problem.source_size(axis)),
                     shape_of(problem, axis).used(real(problem.result_size(axis))));
  }

  const int group = rows_per_group(problem);
  const double down = taps_of(problem, kDepth, kHeight);
  const double taps =
      group > 1 ? 3 + down / group * shape_of(problem, kHeight).step : down * work.gathered_taps;
  const int64_t run = problem.result_size(kWidth) * problem.inner;
  const double per_run = gathered_vectors(run) * (taps * cost.tap + cost.result_vector);
  const double runs = real(problem.result_elements() / run);
  return rows * (tap_factor(problem) * per_row + cost.rowwise_source_row) +
         runs * (tap_factor(problem) * per_run + taps * cost.tap_address + cost.rowwise_result_row);
}

Estimate estimate(const WindowProblem& problem) {
  if (const auto refusal = decline_unless_float_pooling(problem)) return *refusal;
  if (reducer_of(problem) == simd::Reducer::Match)
    return Estimate::declined("it does not follow indices");
  if (!problem.has_dense_rows(problem.source) ||
      (problem.has_indices() && !problem.has_dense_rows(problem.indices))) {
    return Estimate::declined("its rows have gaps");
  }
  if (is_too_long(longest_chain(problem))) return Estimate::declined(kSumsTooLong);
  if (!has_small_row_tables(problem)) {
    return Estimate::declined("its tables would be too large");
  }
  const double floats = cache_floats(problem, kBudgets[0]);
  if (floats > kMostCacheFloats)
    return Estimate::declined("one window needs too much scratch memory");
  if (problem.is_backward() && core::TensorLayouts(problem).are_opposed()) {
    return Estimate::slow("it transposes its results a few rows at a time");
  }
  // Doubling gains enough across to pay for some misses on the way down, unless that is long.
  const bool can_miss =
      can_double(problem) && problem.axes[kHeight].taps <= 8 * simd::kLargestGroup;
  if (floats > kSecondLevelFloats * (can_miss ? 2 : 1)) {
    return Estimate::slow("its lines would overflow the second-level cache");
  }
  return Estimate::timed(nanoseconds(problem));
}

std::unique_ptr<core::Program> build(const WindowProblem& problem, int variant) {
  if (variant >= std::ssize(kBudgets)) return nullptr;
  return std::make_unique<Rowwise>(problem, kBudgets[variant]);
}

}  // namespace

core::Kernel rowwise_kernel() {
  return core::Kernel::for_windows<estimate, build>("rowwise",
                                                    {Reduction::Max, Reduction::Average});
}

}  // namespace transom::cpu
