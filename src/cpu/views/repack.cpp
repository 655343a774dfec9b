// The `repack` kernel, for operands whose rows are not dense: transposed, stepped, flipped and
// expanded views, and tensors in opposite layouts. It takes a slab of items or planes at a time,
// and runs the kernel for the dense problem on copies that stay in the processor's cache.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "core/check.hpp"
#include "cpu/axes.hpp"
#include "cpu/backend.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/views/dense_form.hpp"
#include "cpu/views/shared_copy.hpp"

namespace transom::cpu {
namespace {

constexpr double kSlabBytes = 128 << 10;
constexpr double kMostSlabBytes = 256 << 20;
// Kernels build the tables of long rows on every run, so a slab should have this many rows.
constexpr double kTabledRows = 128;
constexpr int64_t kLongRow = 256;
// Planes that are adjacent in a tensor are transposed together.
constexpr int64_t kTransposedPlanes = 32;
constexpr int64_t kBundledPlanes = 4;

/// Some whole items, or some planes of one item.
struct Slab {
  int64_t items;
  int64_t channels;

  bool operator==(const Slab&) const = default;
};

Slab usual_slab(const DenseForm& form) {
  const double bytes = form.copied_bytes();
  if (bytes == 0) return {form.items(), form.channels()};
  const Sizes& size = form.operands()[DenseForm::kResult].sizes;
  const double sharing = size[kX] < kLongRow ? 0
                                             : std::min(kTabledRows / real(size[kZ] * size[kY]),
                                                        real(kLargestKeptBuffer) / 2 / bytes);
  const auto planes = static_cast<int64_t>(std::max(kSlabBytes / bytes, sharing));
  if (form.is_channels_last() || planes >= form.channels()) {
    return {core::even_share(form.items(), planes / form.channels()), form.channels()};
  }
  const bool transposes = std::ranges::any_of(form.operands(), [](const auto& operand) {
    return operand.is_copied && std::abs(operand.strides[kChannel]) == 1;
  });
  const int64_t unit = transposes ? kTransposedPlanes : planes > 0 ? kBundledPlanes : 1;
  return {1, std::min(round_up(core::even_share(form.channels(), planes), unit), form.channels())};
}

class Repack final : public core::Program {
 public:
  explicit Repack(const WindowProblem& problem)
      : problem_(problem), form_(DenseForm::of(problem)), slab_(usual_slab(form_)) {}

  /// Returns whether the dense problem's kernel has that variant.
  bool build(int variant) {
    const auto program_for = [&](Slab slab) {
      const core::Problem dense = form_.part(slab.items, slab.channels);
      const core::Kernel& kernel = *core::choose(backend().kernels(), dense);
      kernel_ = kernel.name;
      return kernel.build(dense, slab == slab_ ? variant : 0);
    };
    if (const Slab last = slab_at(slabs() - 1); last != slab_) last_ = program_for(last);
    usual_ = program_for(slab_);
    return usual_ != nullptr;
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t cost = 2 * (problem_.source_elements() + problem_.result_elements());
    const int threads = threads_for(context, cost);
    // Threads take slabs of their own if that keeps them all busy, and otherwise share each one.
    if (slabs() == 1 || (slabs() % threads != 0 && slabs() < int64_t{4} * threads)) {
      return run_slabs(buffers, {0, slabs()}, context);
    }
    share(context, slabs(), cost, [&](int64_t first, int64_t last) {
      run_slabs(buffers, {first, last}, calling_thread_only());
    });
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("slabs of ", Dims{slab_.items, slab_.channels}, " with '", kernel_, "' ",
                        usual_->describe());
  }

  [[nodiscard]] std::size_t table_bytes() const override {
    // The second program is more than the plan cache allows for.
    constexpr std::size_t kProgramBytes = 4096;
    return usual_->table_bytes() + kProgramBytes +
           (last_ ? last_->table_bytes() + kProgramBytes : 0);
  }

 private:
  [[nodiscard]] int64_t slabs_per_item() const {
    return ceil_div(form_.channels(), slab_.channels);
  }
  [[nodiscard]] int64_t slabs() const {
    return ceil_div(form_.items(), slab_.items) * slabs_per_item();
  }
  [[nodiscard]] Sizes corner_of(int64_t at) const {
    return {at / slabs_per_item() * slab_.items, 0, 0, 0, at % slabs_per_item() * slab_.channels};
  }
  [[nodiscard]] Slab slab_at(int64_t at) const {
    const Sizes corner = corner_of(at);
    return {std::min(slab_.items, form_.items() - corner[kPlane]),
            std::min(slab_.channels, form_.channels() - corner[kChannel])};
  }

  void run_slabs(const Buffers& buffers, Range slabs, const Context& context) const {
    const std::array<const void*, DenseForm::kRoleCount> tensors{buffers.source, buffers.result,
                                                                 buffers.indices};
    const std::array is_read{true, false, problem_.is_backward()};
    Scratch scratch;
    std::array<Box, DenseForm::kRoleCount> given{};
    std::array<Box, DenseForm::kRoleCount> dense{};
    std::array<Sizes, DenseForm::kRoleCount> sizes{};
    for (int64_t at = slabs.first; at < slabs.last; ++at) {
      const Slab slab = slab_at(at);
      for (int role = 0; role < DenseForm::kRoleCount; ++role) {
        const auto& [dtype, whole, strides, is_copied] = form_.operands()[role];
        const Box part = view_of(tensors[role], dtype, strides).from(corner_of(at));
        const Sizes size{slab.items, whole[kZ], whole[kY], whole[kX], slab.channels};
        // The slabs of an expanded tensor are all the same.
        if (part.data == given[role].data && size == sizes[role]) continue;
        dense[role] = given[role] = part;
        sizes[role] = size;
        if (!is_copied) continue;
        dense[role] = {scratch[Scratch::kDenseSource + role].reserve(volume(size) * size_of(dtype)),
                       dtype, form_.dense_strides(size)};
        if (is_read[role]) share_copy(context, part, dense[role], size);
      }
      (slab == slab_ ? usual_ : last_)
          ->run({.source = dense[DenseForm::kSource].data,
                 .result = dense[DenseForm::kResult].data,
                 .indices = dense[DenseForm::kIndices].data},
                context);
      for (int role = 0; role < DenseForm::kRoleCount; ++role) {
        if (form_.operands()[role].is_copied && !is_read[role]) {
          share_copy(context, dense[role], given[role], sizes[role]);
        }
      }
    }
  }

  WindowProblem problem_;
  DenseForm form_;
  Slab slab_;
  std::string_view kernel_;
  std::unique_ptr<core::Program> usual_;
  std::unique_ptr<core::Program> last_;  // Null unless the last slab is smaller.
};

/// Whether each operand's pixels are dense, and fill a vector.
bool has_wide_dense_pixels(const WindowProblem& problem) {
  return problem.inner >= float_lanes() && problem.source.inner == 1 && problem.result.inner == 1 &&
         (!problem.has_indices() || problem.indices.inner == 1);
}

/// The share of the source that a forward pass reads.
double share_read(const WindowProblem& problem) {
  double share = 1;
  for (const int axis : {kDepth, kHeight, kWidth}) {
    const Axis& along = problem.axes[axis];
    share *= std::min(shape_of(problem, axis).used(real(along.out)) / real(along.in), 1.0);
  }
  return share;
}

Estimate estimate(const WindowProblem& problem) {
  if (problem.pass == core::Pass::Select) return Estimate::declined("it does not select");
  if (problem.has_dense_rows()) return Estimate::declined("rows are dense already");
  const DenseForm form = DenseForm::of(problem);
  const Slab slab = usual_slab(form);
  if (form.copied_bytes() * real(slab.items * slab.channels) > kMostSlabBytes) {
    return Estimate::declined("one slab needs too much scratch memory");
  }
  if (form.copied_bytes() == 0) return Estimate::suited();
  if (has_wide_dense_pixels(problem)) return Estimate::slow("wide pixels need no copy");
  const double least_read = problem.axes[kWidth].picks() ? 1 : 0.25;
  if (!problem.is_backward() && form.operands()[DenseForm::kSource].is_copied &&
      share_read(problem) < least_read) {
    return Estimate::slow("it would copy much that no window reads");
  }
  return Estimate::suited();
}

std::unique_ptr<core::Program> build(const WindowProblem& problem, int variant) {
  auto program = std::make_unique<Repack>(problem);
  return program->build(variant) ? std::move(program) : nullptr;
}

}  // namespace

core::Kernel repack_kernel() {
  return core::Kernel::for_windows<estimate, build>(
      "repack", {Reduction::Max, Reduction::Average, Reduction::Resize});
}

}  // namespace transom::cpu
