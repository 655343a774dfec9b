// The `transpose` kernel, for a gradient that arrives planar where the input is channels-last, or
// the reverse. It copies the gradient into the input's layout, and runs the kernel for that.
#include <algorithm>
#include <cstdint>
#include <memory>

#include "core/check.hpp"
#include "core/opposed.hpp"
#include "cpu/backend.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

using core::TensorLayouts;

class Transpose final : public core::Program {
 public:
  Transpose(const WindowProblem& problem, std::string_view kernel,
            std::unique_ptr<core::Program> program)
      : given_(problem), transposed_(problem), kernel_(kernel), program_(std::move(program)) {
    transposed_.source = TensorLayouts(problem).transposed_output();
  }

  void run(const Buffers& buffers, const Context& context) const override {
    Buffer memory;
    Buffers transposed = buffers;
    transposed.source = memory.reserve(given_.source_elements() * size_of(given_.dtype));
    transpose(buffers, transposed, context);
    program_->run(transposed, context);
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("with '", kernel_, "' ", program_->describe());
  }

  [[nodiscard]] std::size_t table_bytes() const override { return program_->table_bytes(); }

 private:
  /// Threads share out the items, and their positions along the outermost axis that has several.
  void transpose(const Buffers& from, const Buffers& to, const Context& context) const {
    const Sizes whole = source_sizes(given_);
    const int dim = whole[kZ] > 1 ? kZ : whole[kY] > 1 ? kY : kX;
    const bool planes_are_items = given_.inner > 1;
    share_groups(context, TensorLayouts(given_).items(), whole[dim], given_.source_elements(),
                 [&](int64_t item, Range range, Scratch& scratch) {
                   Region part{{}, whole};
                   part.first[dim] = range.first;
                   part.size[dim] = range.last - range.first;
                   if (planes_are_items) {
                     part.first[kPlane] = std::exchange(item, 0);
                     part.size[kPlane] = 1;
                   }
                   copy_box(operands_of(given_, from, item).source.from(part.first),
                            operands_of(transposed_, to, item).source.from(part.first), part.size,
                            scratch);
                 });
  }

  WindowProblem given_;
  WindowProblem transposed_;
  std::string_view kernel_;
  std::unique_ptr<core::Program> program_;
};

Estimate estimate(const WindowProblem& problem) {
  if (!problem.is_backward() || !TensorLayouts(problem).are_opposed()) {
    return Estimate::declined("it runs gradients that arrive in the opposite layout");
  }
  if (problem.result_elements() < 1 << 16) return Estimate::slow("it is too small to copy first");
  if (problem.reduction != Reduction::Max &&
      problem.source_elements() > problem.result_elements() / 2) {
    return Estimate::slow("the gradient is too large to copy first");
  }
  return Estimate::suited();
}

std::unique_ptr<core::Program> build(const WindowProblem& problem, int variant) {
  const core::Problem aligned = TensorLayouts(problem).in_one_layout();
  const core::Kernel& kernel = *core::choose(backend().kernels(), aligned);
  auto program = kernel.build(aligned, variant);
  return program ? std::make_unique<Transpose>(problem, kernel.name, std::move(program)) : nullptr;
}

}  // namespace

core::Kernel transpose_kernel() {
  return core::Kernel::for_windows<estimate, build>(
      "transpose", {Reduction::Max, Reduction::Average, Reduction::Resize});
}

}  // namespace transom::cpu
