// The choice of a kernel.
#include "core/planned.hpp"

#include "core/check.hpp"
#include "core/float_mode.hpp"

namespace transom::core {
namespace {

using Fit = Verdict::Fit;

const Kernel& named_kernel(const Call& call, std::span<const Kernel> kernels,
                           std::string_view name) {
  std::string names;
  for (const Kernel& kernel : kernels) {
    const Verdict verdict = verdict_of(kernel, call.problem);
    if (verdict.fit != Fit::Declined) {
      if (kernel.name == name) return kernel;
      names += concat(names.empty() ? "'" : ", '", kernel.name, "'");
    } else if (kernel.name == name) {
      refuse(call.name, "kernel '", name, "' cannot run this problem: ", verdict.reason);
    }
  }
  refuse(call.name, "kernel must be one of ", names, ", got '", name, "'");
}

const Kernel& best_kernel(const Call& call, std::span<const Kernel> kernels) {
  const auto best =
      best_fit(kernels, [&](const Kernel& kernel) { return verdict_of(kernel, call.problem); });
  if (best == kernels.end()) refuse(call.name, "no kernel can run this problem");
  return *best;
}

}  // namespace

Verdict verdict_of(const Kernel& kernel, const Problem& problem) {
  const StandardFloatMode standard;
  if (problem.result_elements() > 0) return kernel.judge(problem);
  const bool is_last = &kernel == &backend_for(problem.device.type).kernels().back();
  return is_last ? Verdict::preferred() : Verdict::declined("the result is empty");
}

std::shared_ptr<const Planned> Planned::make(Call call, std::string_view kernel_name) {
  const std::span<const Kernel> kernels = backend_for(call.problem.device.type).kernels();
  auto plan = std::make_shared<Planned>();
  plan->kernel_was_named = !kernel_name.empty();
  plan->kernel = plan->kernel_was_named ? &named_kernel(call, kernels, kernel_name)
                                        : &best_kernel(call, kernels);
  if (call.problem.result_elements() > 0) plan->program = plan->kernel->build(call.problem, 0);
  for (std::size_t operand = 0; operand < call.tensors.size(); ++operand) {
    if (const auto& spec = call.tensors[operand]) plan->extents[operand] = extent_of(*spec);
  }
  plan->call = std::move(call);
  return plan;
}

std::optional<Plan> Planned::with(const Kernel& other, int variant) const {
  const StandardFloatMode standard;
  std::unique_ptr<Program> built;
  if (program) built = other.build(call.problem, variant);
  if (!built && (program || variant > 0)) return std::nullopt;
  return wrap(std::make_shared<Planned>(
      Planned{call, &other, kernel_was_named, std::move(built), extents}));
}

std::vector<Plan> Planned::variants() const {
  std::vector<Plan> plans;
  while (auto plan = with(*kernel, static_cast<int>(plans.size()))) plans.push_back(*plan);
  return plans;
}

}  // namespace transom::core
