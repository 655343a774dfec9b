// Adds to an axis's table what only the separable kernel needs: the weights of an average, and the
// pivots of a scan.
#include "cpu/separable/stage_table.hpp"

#include <algorithm>
#include <numeric>

namespace transom::cpu {

StageTable::StageTable(const AxisOrder& order, int stage, Range results)
    : axis_(order.problem.axes[order.stages[stage].axis]),
      first_(results.first),
      table_(order.problem, order.stages[stage].axis, results) {
  const WindowProblem& problem = order.problem;
  const int axis = order.stages[stage].axis;
  folding_.reducer = order.reducer;
  folding_.method = order.stages[stage].method;
  folding_.dilation = axis_.dilation;
  folding_.label_step = table_.step.label;
  folding_.in_blocks = order.sums_in_blocks(axis);
  folding_.shift = fraction_bits(axis_);
  if (stage == order.stages.size() - 1 && order.divisor != 0) folding_.divisor = order.divisor;
  folding_.divides = folding_.divisor != 1;
  if (problem.reduction == Reduction::Average) {
    order.lanes == DType::Float64 ? weigh_average<double>(problem, stage, results)
                                  : weigh_average<float>(problem, stage, results);
  }
  folding_.weights = table_.weight_data();

  const AxisShape shape = shape_of(problem, axis);
  longest_ = static_cast<int64_t>(shape.taps);
  has_gaps_ = !problem.is_backward() && (shape.step > shape.taps || axis_.dilation > 1);
  if (folding_.method == simd::Method::Scan) place_pivots();
}

Range StageTable::reach(Range results) const {
  if (axis_.dilation > 1) {
    // Padding makes the first real tap of a dilated window go back and forth.
    return {std::max<int64_t>(origin_of(axis_, results.first), 0),
            std::min(origin_of(axis_, results.last - 1) + axis_.span(), axis_.in)};
  }
  const auto under = windows(results);
  return {under.front().start, under.back().start + under.back().count};
}

template <class Weight>
void StageTable::weigh_average(const WindowProblem& problem, int stage, Range results) {
  auto& weights = table_.weights.emplace<std::vector<Weight>>();
  const auto add_reciprocal = [&](int64_t divisor) {
    weights.push_back(static_cast<Weight>(1 / real(divisor)));
  };
  if (problem.is_backward() && problem.divisor_override == 0) {
    // A weight belongs to an output, whichever input it goes to, which is what a scan needs.
    const Range outputs = reach(results);
    for (int64_t o = outputs.first; o < outputs.last; ++o) add_reciprocal(core::divisor(axis_, o));
    for (AxisWindow& window : table_.windows) {
      window.weights = static_cast<int32_t>(window.start - outputs.first);
    }
  } else {
    add_reciprocal(problem.is_backward() && stage == 0 ? problem.divisor_override : 1);
    folding_.weight_step = 0;
  }
}

/// Every `longest` taps along a lattice there is a pivot, so no window holds two. They are counted
/// from the axis's start, which makes a sum's order the same in any tile.
void StageTable::place_pivots() {
  folding_.period = axis_.dilation / std::gcd(axis_.dilation, axis_.stride);
  heads_.reserve(table_.windows.size());
  for (const AxisWindow& window : table_.windows) {
    const int64_t tap = window.start / axis_.dilation;
    heads_.push_back(
        static_cast<int32_t>(std::min<int64_t>(round_up(tap, longest_) - tap, window.count)));
  }
}

}  // namespace transom::cpu
