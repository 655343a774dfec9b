// The `copy` kernel: resizing to the same size, pooling by windows of one tap, and their gradients.
#include <algorithm>

#include "cpu/kernels.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/views/shared_copy.hpp"

namespace transom::cpu {
namespace {

class Copy final : public core::Program {
 public:
  explicit Copy(const WindowProblem& problem) : problem_(problem) {}

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    share_copy(context,
               view_of(buffers.source, problem_.dtype, strides_by_item(problem_, problem_.source)),
               view_of(buffers.result, problem_.dtype, strides_by_item(problem_, problem_.result)),
               sizes_by_item(problem_, result_sizes(problem_)));
  }

 private:
  WindowProblem problem_;
};

Estimate estimate(const WindowProblem& problem) {
  const bool copies = std::ranges::all_of(problem.axes, &Axis::copies) && !problem.has_indices() &&
                      problem.divisor_override == 0;
  return copies ? Estimate::suited() : Estimate::declined("the result is not a copy of the source");
}

}  // namespace

core::Kernel copy_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Copy>>(
      "copy", {Reduction::Max, Reduction::Average, Reduction::Resize});
}

}  // namespace transom::cpu
