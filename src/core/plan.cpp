// The public Plan: finds or makes one, checks the buffers of each run, and describes it.
#include "transom/plan.hpp"

#include "core/check.hpp"
#include "core/float_mode.hpp"
#include "core/plan_cache.hpp"
#include "core/planned.hpp"

namespace transom {
namespace {

using core::Call;
using core::Pass;
using core::Planned;

template <class MakeCall>
Plan cached(core::PlanKey& key, const PlanOptions& options, MakeCall make_call) {
  key.add(options);
  std::shared_ptr<const Planned> plan = core::find_plan(key);
  if (!plan) {
    const core::StandardFloatMode standard;
    plan = Planned::make(make_call(), options.kernel);
    core::remember_plan(key, plan);
  }
  return Planned::wrap(std::move(plan));
}

Plan window_plan(const Operator& op, Pass pass, const TensorSpec& input,
                 const TensorSpec* grad_output, const PlanOptions& options) {
  core::PlanKey key;
  key.add(static_cast<std::int64_t>(pass));
  key.add(op);
  key.add(&input);
  key.add(grad_output);
  return cached(key, options,
                [&] { return core::window_call(op, pass, input, grad_output, options); });
}

/// The first word of a key that is not a window's, whose first word is its Pass.
enum KeyKind : std::int64_t { kProductKey = -1, kLossKey = -2, kArgmaxKey = -3 };

Plan loss_plan(const InterpolateCrossEntropy& op, const TensorSpec& input, const TensorSpec& target,
               const TensorSpec* weight, const TensorSpec* grad_output,
               const PlanOptions& options) {
  core::PlanKey key;
  key.add(kLossKey);
  key.add(op);
  for (const TensorSpec* spec : {&input, &target, weight, grad_output}) key.add(spec);
  return cached(key, options, [&] {
    return core::cross_entropy_call(op, input, target, weight, grad_output, options);
  });
}

bool is_gradient(const Call& call) {
  return pass_of(call.problem) == Pass::Backward || call.tensors[core::kGradOutput];
}

std::string_view operand_name(const Call& call, std::size_t operand) {
  constexpr std::array<std::string_view, core::kOperandCount> kNames{
      "input", "out", "indices", "weight", "bias", "target", "statistics", "grad_output"};
  if (operand == core::kSource && pass_of(call.problem) == Pass::Backward) return "grad_output";
  return operand == core::kResult && is_gradient(call) ? "grad_input" : kNames[operand];
}

bool is_written(const Call& call, std::size_t operand) {
  if (operand == core::kIndices) return pass_of(call.problem) == Pass::Forward;
  return operand == core::kResult || (operand == core::kStatistics && !is_gradient(call));
}

void check_buffers(const Planned& plan, const Buffers& buffers) {
  const Call& call = plan.call;
  const std::array<const void*, core::kOperandCount> addresses{
      buffers.source, buffers.result, buffers.indices,    buffers.weight,
      buffers.bias,   buffers.target, buffers.statistics, buffers.grad_output};
  for (std::size_t a = 0; a < addresses.size(); ++a) {
    if (!call.tensors[a]) continue;
    core::check_address(call.name, operand_name(call, a), addresses[a], call.tensors[a]->dtype,
                        plan.extents[a]);
    if (!is_written(call, a)) continue;
    for (std::size_t b = 0; b < addresses.size(); ++b) {
      if (a == b || !call.tensors[b]) continue;
      if (core::overlap(addresses[a], plan.extents[a], addresses[b], plan.extents[b])) {
        core::refuse(call.name, operand_name(call, a), " must not overlap ", operand_name(call, b));
      }
    }
  }
}

void run_loops(const Planned& plan, std::size_t depth, Buffers buffers, const Context& context) {
  if (depth == 0) return plan.program->run(buffers, context);
  const auto& [count, step] = plan.call.loops[depth - 1];
  const int element = size_of(dtype_of(plan.call.problem));
  const Buffers first = buffers;
  for (std::int64_t at = 0; at < count; ++at) {
    buffers.source = static_cast<const char*>(first.source) + at * step.source * element;
    buffers.result = static_cast<char*>(first.result) + at * step.result * element;
    buffers.bias = static_cast<const char*>(first.bias) + at * step.bias * element;
    run_loops(plan, depth - 1, buffers, context);
  }
}

}  // namespace

Plan Plan::forward(const Operator& op, const TensorSpec& input, const PlanOptions& options) {
  return window_plan(op, Pass::Forward, input, nullptr, options);
}

Plan Plan::backward(const Operator& op, const TensorSpec& input, const TensorSpec& grad_output,
                    const PlanOptions& options) {
  return window_plan(op, Pass::Backward, input, &grad_output, options);
}

Plan Plan::select(const Operator& op, const TensorSpec& input, const PlanOptions& options) {
  return window_plan(op, Pass::Select, input, nullptr, options);
}

Plan Plan::linear(const TensorSpec& input, const TensorSpec& weight, const TensorSpec* bias,
                  const PlanOptions& options) {
  core::PlanKey key;
  key.add(kProductKey);
  key.add(&input);
  key.add(&weight);
  key.add(bias);
  return cached(key, options, [&] { return core::linear_call(input, weight, bias, options); });
}

Plan Plan::cross_entropy(const InterpolateCrossEntropy& op, const TensorSpec& input,
                         const TensorSpec& target, const TensorSpec* weight,
                         const PlanOptions& options) {
  return loss_plan(op, input, target, weight, nullptr, options);
}

Plan Plan::cross_entropy_backward(const InterpolateCrossEntropy& op, const TensorSpec& input,
                                  const TensorSpec& target, const TensorSpec* weight,
                                  const TensorSpec& grad_output, const PlanOptions& options) {
  return loss_plan(op, input, target, weight, &grad_output, options);
}

Plan Plan::argmax(const InterpolateArgmax& op, const TensorSpec& input,
                  const PlanOptions& options) {
  core::PlanKey key;
  key.add(kArgmaxKey);
  key.add(op);
  key.add(&input);
  return cached(key, options, [&] { return core::argmax_call(op, input, options); });
}

void Plan::run(const Buffers& buffers, const Context& context) const {
  const Planned& plan = *state_;
  if (!plan.program) return;
  check_buffers(plan, buffers);
  if (const std::size_t needed = plan.program->workspace_bytes(); needed > 0) {
    core::check_workspace(plan.call.name, context, needed);
  }
  const core::StandardFloatMode standard;
  run_loops(plan, plan.call.loops.size(), buffers, context);
}

const TensorSpec& Plan::source() const { return *state_->call.tensors[core::kSource]; }
const TensorSpec& Plan::result() const { return *state_->call.tensors[core::kResult]; }
const std::optional<TensorSpec>& Plan::indices() const {
  return state_->call.tensors[core::kIndices];
}

const std::optional<TensorSpec>& Plan::statistics() const {
  return state_->call.tensors[core::kStatistics];
}

std::size_t Plan::workspace_bytes() const {
  return state_->program ? state_->program->workspace_bytes() : 0;
}

std::string_view Plan::kernel() const { return state_->kernel->name; }

std::vector<std::string_view> Plan::candidates() const {
  std::vector<std::string_view> names;
  for (const auto& [kernel, estimate] : candidates_for(state_->call.problem)) {
    if (estimate.can_run()) names.push_back(kernel->name);
  }
  return names;
}

std::string Plan::explain() const {
  const Planned& plan = *state_;
  const std::string tiles = plan.program ? plan.program->describe() : "";
  std::string text =
      core::concat(plan.call.name, is_gradient(plan.call) ? " gradient" : "", " of ",
                   source().dtype, " ", source().shape, " on ", source().device, ": ", kernel());
  if (!tiles.empty()) text += " (" + tiles + ")";
  for (const auto& [other, estimate] : candidates_for(plan.call.problem)) {
    if (other == plan.kernel) continue;
    text += core::concat("\n  ", other->name, estimate.can_run() ? " can run it" : " declined",
                         estimate.reason.empty() ? "" : ": ", estimate.reason);
    if (estimate.grade == core::Estimate::Grade::Timed) {
      text += core::concat(": its estimate is ", estimate.nanoseconds / 1000, " us");
    }
  }
  return text;
}

std::int64_t Plan::flops() const { return state_->call.flops; }

std::int64_t Plan::bytes() const {
  std::int64_t total = 0;
  for (const auto& spec : state_->call.tensors) {
    if (spec) total += core::saturating_product(element_count(spec->shape), size_of(spec->dtype));
  }
  return total;
}

}  // namespace transom
