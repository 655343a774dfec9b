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
  const auto* window = std::get_if<core::WindowProblem>(&problem);
  if (window == nullptr || window->is_backward()) return false;
  return selects(window->reduction) || window->axes[core::kWidth].picks() ||
         window->is_fixed_point();
}

std::vector<Plan> contenders(const Planned& plan) {
  std::vector<Plan> plans = plan.variants();
  if (plan.kernel_was_named || !is_exact(plan.call.problem)) return plans;
  for (const auto& [kernel, estimate] : candidates_for(plan.call.problem)) {
    if (kernel == plan.kernel || !estimate.can_run()) continue;
    for (int variant = 0; auto other = plan.with(*kernel, variant); ++variant) {
      plans.push_back(*other);
    }
  }
  return plans;
}

/// Names a contender by what it is, not by its place, which another release may change.
std::string label_of(const Plan& plan) {
  return core::concat(plan.kernel(), " ", Planned::of(plan).program->describe());
}

/// The problem as memory, on any device of its type. The kinds that are tuned have no padding.
std::string bytes_of(const core::Problem& problem) {
  return std::visit(
      [](auto kind) {
        kind.device.index = 0;
        return std::string(reinterpret_cast<const char*>(&kind), sizeof kind);
      },
      problem);
}

std::string key_of(const Planned& plan, const core::Backend& backend) {
  const core::Problem& problem = plan.call.problem;
  return core::concat("tuning ", backend.identity(device_of(problem)), " ", plan.kernel->name,
                      plan.kernel_was_named ? " only " : " ", bytes_of(problem));
}

}  // namespace

Plan Plan::tuned(const Buffers& buffers, const Context& context) const {
  if (!state_->program) return *this;
  const core::StandardFloatMode standard;
  const Device device = device_of(state_->call.problem);
  const core::Backend& backend = core::backend_for(device.type);
  const core::DiskCache& disk = core::DiskCache::standard();
  const std::vector<Plan> plans = contenders(*state_);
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
