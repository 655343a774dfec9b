// The `separable` kernel: pooling, filtering and the gradients of sums in nearly any dtype and
// layout, one axis at a time, over tiles that stay in the processor's cache.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "core/check.hpp"
#include "core/rewrite.hpp"
#include "cpu/axes.hpp"
#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/separable/axis_order.hpp"
#include "cpu/separable/pipeline.hpp"
#include "cpu/separable/tile_size.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

constexpr std::array<int64_t, 3> kTileBudgets{kUsualTileBudget, 16 << 10, 192 << 10};
constexpr double kMostScratchBytes = 256 << 20;

class Separable final : public core::Program {
 public:
  Separable(const WindowProblem& problem, int64_t budget)
      : order_(plan_axis_order(with_simple_axes(problem))),
        sizes_(result_sizes(order_.problem)),
        tile_(choose_tile(order_, sizes_, budget)) {
    for (int stage = 0; stage < order_.stages.size(); ++stage) {
      const int axis = order_.stages[stage].axis;
      const int64_t length = std::max(order_.problem.axes[axis].in, order_.problem.axes[axis].out);
      if (length <= kLongestStoredAxis) {
        tables_[stage].emplace(order_, stage, Range{0, sizes_[dim_of(axis)]});
      } else {
        // Tiles that need the same part of the table follow one another.
        auto* const dim = std::ranges::find(dim_order_, dim_of(axis));
        std::rotate(dim_order_.begin(), dim, dim + 1);
      }
    }
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(order_.problem, buffers);
    const int64_t cost = core::saturating_size(order_.cost);
    const Tiling tiling(order_.problem.batch, sizes_, tile_, threads_for(context, cost),
                        dim_order_);
    share(context, tiling.count(), cost, [&](int64_t first, int64_t last) {
      Scratch scratch;
      Pipeline pipeline(order_, tables_, scratch);
      for (int64_t at = first; at < last; ++at) {
        const Region tile = tiling.region(at);
        const bool continues = at + 1 < last && tiling.item(at + 1) == tiling.item(at);
        const Region next = continues ? tiling.region(at + 1) : tile;
        const auto [source, result, indices] =
            operands_of(order_.problem, buffers, tiling.item(at));
        pipeline.run(tile, continues ? &next : nullptr,
                     {source, result.from(tile.first), indices.from(tile.first)});
      }
    });
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat(order_.describe(), "; tiles of ",
                        Dims(tile_.data(), tile_.data() + kDimCount));
  }

  [[nodiscard]] std::size_t table_bytes() const override { return heap_bytes(tables_); }

 private:
  AxisOrder order_;
  Sizes sizes_;
  Sizes tile_;
  DimOrder dim_order_ = kOutermostFirst;
  StageTables tables_;
};

/// `scratch_bytes` is what one tile takes.
double nanoseconds(const WindowProblem& given, const AxisOrder& order, double scratch_bytes) {
  const Costs& cost = costs();
  const WindowProblem& problem = order.problem;
  const double lanes = real(order.width);
  const double sources = real(problem.source_elements());
  const double results = real(problem.result_elements());
  const auto transposes = [&](const Stage& stage) {
    return order.transposes(stage, problem.inner);
  };
  double per_tap = cost.tap * tap_factor(problem);
  if (std::ranges::any_of(order.stages, transposes)) per_tap += cost.separable_transposed_tap;
  double time = order.cost / lanes * per_tap;
  // A volume's tile overlaps on every side, which can take it past the second-level cache. That
  // is hidden where tiles are transposed on their way.
  if (order.stages.size() == 3 && given.has_dense_rows() && scratch_bytes > 384 << 10) {
    time *= cost.separable_volume_factor;
  }

  const double vectors = (sources + results) / lanes;
  if (order.looks_ahead) time += vectors * cost.separable_fetched_vector;
  const bool has_planes_as_channels = problem.inner != given.inner;
  if (has_planes_as_channels) time += vectors * cost.separable_copied_vector;
  if (problem.has_indices() || order.divisor == 0) {
    time += results / lanes * cost.separable_copied_vector;
  }
  const double columns = real(problem.result_size(kWidth));
  if (problem.axes[kWidth].in > kLongestStoredAxis) time += columns * cost.separable_tabled_column;
  const double pixels = results / real(problem.inner);
  if (problem.inner >= order.width) {
    time += pixels * cost.separable_result_run;
  } else {
    const double source_rows = sources / real(problem.source_size(kWidth) * problem.inner);
    time += pixels / columns * cost.separable_result_run + source_rows * cost.separable_source_row;
  }
  return time * for_target(cost.separable_factor, cost.separable_factor_avx512);
}

Estimate estimate(const WindowProblem& problem) {
  const bool is_max = problem.reduction == Reduction::Max;
  const bool is_forward = problem.pass == core::Pass::Forward;
  if (is_max && !is_forward) {
    return Estimate::declined("it does not follow indices");
  }
  if (is_forward && problem.axes[kWidth].picks()) {
    return Estimate::declined("nearest copies elements");
  }
  if (problem.dtype == DType::UInt64) return Estimate::declined("it has no lanes for uint64");
  if (std::ranges::any_of(problem.axes, &Axis::may_have_empty_window)) {
    return Estimate::declined("a window may lie wholly in padding");
  }
  const int64_t plane = volume(source_sizes(problem)) / problem.planes / problem.inner;
  const int64_t labels = problem.index_form == Indices::Flat ? plane : 0;
  const int64_t readers =
      is_forward
          ? 0
          : plane / (problem.result_elements() / problem.planes / problem.inner / problem.batch);
  if (std::max({labels, readers, problem.window_taps()}) > INT32_MAX / 8) {
    return Estimate::declined("its taps and indices are counted in 32 bits");
  }
  const AxisOrder order = plan_axis_order(with_simple_axes(problem));
  const double scratch_bytes = usual_scratch_bytes(order);
  if (scratch_bytes > kMostScratchBytes) {
    return Estimate::declined("one window needs too much scratch memory");
  }
  if (problem.dtype == DType::UInt8 && order.lanes == DType::Float64) {
    return Estimate::slow("it would copy so many bytes to float64");
  }
  // The kernels that list a window's taps would take longer to plan this than to run it.
  const bool sums_one_large_window = is_forward && !is_max && problem.dtype == DType::Float32 &&
                                     problem.inner > 1 && problem.window_taps() >= 2048 &&
                                     problem.source_elements() <= 128 * problem.window_taps() &&
                                     std::ranges::all_of(problem.axes, core::is_global);
  if (sums_one_large_window) return Estimate::suited();
  return Estimate::timed(nanoseconds(problem, order, scratch_bytes));
}

std::unique_ptr<core::Program> build(const WindowProblem& problem, int variant) {
  if (variant >= std::ssize(kTileBudgets)) return nullptr;
  return std::make_unique<Separable>(problem, kTileBudgets[variant]);
}

}  // namespace

core::Kernel separable_kernel() {
  return core::Kernel::for_windows<estimate, build>(
      "separable", {Reduction::Max, Reduction::Average, Reduction::Resize});
}

}  // namespace transom::cpu
