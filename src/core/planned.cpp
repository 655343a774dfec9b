// Gives a call its kernel, by name or by estimate, and builds that kernel's variants.
#include "core/planned.hpp"

#include "core/background.hpp"
#include "core/check.hpp"
#include "core/float_mode.hpp"

namespace transom::core {
namespace {

std::span<const Kernel> kernels_for(const Problem& problem) {
  return backend_for(device_of(problem).type).kernels();
}

const Kernel& named_kernel(const Call& call, std::string_view name) {
  std::string names;
  for (const auto& [kernel, estimate] : candidates_for(call.problem)) {
    if (estimate.can_run()) {
      if (kernel->name == name) return *kernel;
      names += concat(names.empty() ? "'" : ", '", kernel->name, "'");
    } else if (kernel->name == name) {
      refuse(call.name, "kernel '", name, "' cannot run this problem: ", estimate.reason);
    }
  }
  refuse(call.name, "kernel must be one of ", names, ", got '", name, "'");
}

}  // namespace

std::vector<Candidate> candidates_for(const Problem& problem) {
  const StandardFloatMode standard;
  const bool is_empty = has_empty_result(problem);
  std::vector<Candidate> candidates;
  for (const Kernel& kernel : kernels_for(problem)) {
    if (!kernel.is_for(problem)) continue;
    candidates.push_back(
        {&kernel, is_empty ? Estimate::declined("the result is empty") : kernel.estimate(problem)});
  }
  if (is_empty) candidates.back().estimate = Estimate::suited();
  return candidates;
}

const Kernel& best_kernel(std::string_view op, const Problem& problem) {
  if (has_empty_result(problem)) return *candidates_for(problem).back().kernel;
  const StandardFloatMode standard;
  const Kernel* best = choose(kernels_for(problem), problem);
  if (best == nullptr) {
    refuse(op, "no kernel can run this problem: ", candidates_for(problem).back().estimate.reason);
  }
  return *best;
}

void anticipate_gradient(const Operator& op, const TensorSpec& input, const TensorSpec& output) {
  run_in_background([op, input, output] {
    const StandardFloatMode standard;
    const auto plan = Planned::make(window_call(op, Pass::Backward, input, &output, {}), {});
    if (plan->program) plan->program->fetch_first_kernels();
  });
}

std::shared_ptr<const Planned> Planned::make(Call call, std::string_view kernel_name) {
  auto plan = std::make_shared<Planned>();
  plan->kernel_was_named = !kernel_name.empty();
  plan->kernel = plan->kernel_was_named ? &named_kernel(call, kernel_name)
                                        : &best_kernel(call.name, call.problem);
  if (!has_empty_result(call.problem)) plan->program = plan->kernel->build(call.problem, 0);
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
  while (auto plan = with(*kernel, static_cast<int>(plans.size()))) {
    if (program) of(*plan).program->expect_repeats();
    plans.push_back(*plan);
  }
  return plans;
}

}  // namespace transom::core
