// Plan::tuned: times the equivalent programs and remembers the winner.
#include <limits>

#include "core/check.hpp"
#include "core/disk_cache.hpp"
#include "core/float_mode.hpp"
#include "core/planned.hpp"

namespace transom {
namespace {

using core::Planned;

// Timing is noisy, so a contender must beat the best so far by this factor to replace it.
constexpr double kClearWin = 0.98;

/// Whether the result is exact, and so the same from every kernel. Sums differ in their order.
bool is_exact(const core::Problem& problem) {
  if (problem.is_backward()) return false;
  return problem.family == core::Family::Max || problem.axes[core::kWidth].picks() ||
         problem.is_fixed_point();
}

std::vector<Plan> contenders(const Planned& plan, const core::Backend& backend) {
  std::vector<Plan> plans = plan.variants();
  if (plan.kernel_was_named || !is_exact(plan.call.problem)) return plans;
  for (const core::Kernel& kernel : backend.kernels()) {
    if (&kernel == plan.kernel) continue;
    if (kernel.judge(plan.call.problem).fit == core::Verdict::Fit::Declined) continue;
    for (int variant = 0; auto other = plan.with(kernel, variant); ++variant) {
      plans.push_back(*other);
    }
  }
  return plans;
}

/// Names a contender by what it is, not by its place, which another release may change.
std::string label_of(const Plan& plan) {
  return core::concat(plan.kernel(), " ", Planned::of(plan).program->describe());
}

std::string key_of(const Planned& plan, const core::Backend& backend) {
  core::Problem problem = plan.call.problem;
  problem.device.index = 0;  // The identity says what the device is.
  return core::concat("tuning ", backend.identity(plan.call.problem.device), " ", plan.kernel->name,
                      plan.kernel_was_named ? " only " : " ",
                      std::string_view(reinterpret_cast<const char*>(&problem), sizeof problem));
}

}  // namespace

Plan Plan::tuned(const Buffers& buffers, const Context& context) const {
  if (!state_->program) return *this;
  const core::StandardFloatMode standard;
  const Device device = state_->call.problem.device;
  const core::Backend& backend = core::backend_for(device.type);
  const core::DiskCache& disk = core::DiskCache::standard();
  const std::vector<Plan> plans = contenders(*state_, backend);
  const std::string key = key_of(*state_, backend);

  if (const auto winner = disk.load(key)) {
    for (const Plan& plan : plans) {
      if (label_of(plan) == *winner) return plan;
    }
  }
  if (!backend.can_time(device, context)) return *this;

  run(buffers, context);  // Checks the buffers.
  const Plan* best = this;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (const Plan& plan : plans) {
    if (plan.workspace_bytes() > context.workspace_bytes) continue;
    const double seconds = backend.seconds_per_run(device, *plan.state_->program, buffers, context);
    if (seconds < best_seconds * kClearWin) {
      best = &plan;
      best_seconds = seconds;
    }
  }
  disk.store(key, label_of(*best));
  return *best;
}

}  // namespace transom
