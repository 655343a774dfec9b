// The sizes of a window problem, and the merging of its batch into its planes.
#include "core/window_problem.hpp"

#include "core/arithmetic.hpp"

namespace transom::core {

std::int64_t WindowProblem::source_elements() const {
  return batch * planes * inner * source_size(kDepth) * source_size(kHeight) * source_size(kWidth);
}

std::int64_t WindowProblem::result_elements() const {
  return batch * planes * inner * result_size(kDepth) * result_size(kHeight) * result_size(kWidth);
}

std::int64_t WindowProblem::window_taps() const {
  return saturating_product(saturating_product(axes[kDepth].taps, axes[kHeight].taps),
                            axes[kWidth].taps);
}

void WindowProblem::merge_batch_into_planes() {
  for (const Strides* strides : operands()) {
    const bool follows = strides->batch == strides->plane * planes;
    if (!follows && planes > 1 && batch > 1) return;
  }
  for (Strides* strides : operands()) {
    if (planes == 1) strides->plane = strides->batch;
    strides->batch = 0;
  }
  planes *= batch;
  batch = 1;
}

}  // namespace transom::core
