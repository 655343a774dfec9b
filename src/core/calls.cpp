// The one-step calls of the C++ interface, which plan and run at once.
#include "transom/calls.hpp"

#include <optional>

#include "core/planned.hpp"

namespace transom {
namespace {

/// The caller never sees the plan, and so cannot know how much workspace to bring.
void run_in_given_workspace(const Plan& plan, const Buffers& buffers, const Context& context) {
  if (plan.workspace_bytes() <= context.workspace_bytes) return plan.run(buffers, context);
  const core::Planned& planned = core::Planned::of(plan);
  Plan best = plan;  // If none fits, it says how much is missing.
  core::Estimate least;
  for (const auto& [kernel, estimate] : core::candidates_for(planned.call.problem)) {
    const std::optional<Plan> other = estimate < least ? planned.with(*kernel, 0) : std::nullopt;
    if (other && other->workspace_bytes() <= context.workspace_bytes) {
      best = *other;
      least = estimate;
    }
  }
  best.run(buffers, context);
}

}  // namespace

void forward(const Operator& op, const ConstTensorView& input, const TensorView& output,
             const Context& context) {
  run_in_given_workspace(Plan::forward(op, input.spec, {&output.spec}), {input.data, output.data},
                         context);
}

void forward(const Operator& op, const ConstTensorView& input, const TensorView& output,
             const TensorView& indices, const Context& context) {
  run_in_given_workspace(Plan::forward(op, input.spec, {&output.spec, &indices.spec}),
                         {input.data, output.data, indices.data}, context);
}

void backward(const Operator& op, const ConstTensorView& grad_output, const TensorView& grad_input,
              const Context& context) {
  run_in_given_workspace(Plan::backward(op, grad_input.spec, grad_output.spec, {&grad_input.spec}),
                         {grad_output.data, grad_input.data}, context);
}

void backward(const Operator& op, const ConstTensorView& grad_output,
              const ConstTensorView& indices, const TensorView& grad_input,
              const Context& context) {
  // A backward plan only reads its indices.
  void* const winners = const_cast<void*>(indices.data);
  run_in_given_workspace(
      Plan::backward(op, grad_input.spec, grad_output.spec, {&grad_input.spec, &indices.spec}),
      {grad_output.data, grad_input.data, winners}, context);
}

void linear(const ConstTensorView& input, const ConstTensorView& weight,
            const ConstTensorView* bias, const TensorView& output, const Context& context) {
  const bool biased = bias != nullptr;
  run_in_given_workspace(
      Plan::linear(input.spec, weight.spec, biased ? &bias->spec : nullptr, {&output.spec}),
      {input.data, output.data, nullptr, weight.data, biased ? bias->data : nullptr}, context);
}

void interpolate_cross_entropy(const InterpolateCrossEntropy& op, const ConstTensorView& input,
                               const ConstTensorView& target, const ConstTensorView* weight,
                               const TensorView& loss, const Context& context) {
  const bool weighted = weight != nullptr;
  Plan::cross_entropy(op, input.spec, target.spec, weighted ? &weight->spec : nullptr, {&loss.spec})
      .run({.source = input.data,
            .result = loss.data,
            .weight = weighted ? weight->data : nullptr,
            .target = target.data},
           context);
}

void interpolate_argmax(const InterpolateArgmax& op, const ConstTensorView& input,
                        const TensorView& output, const Context& context) {
  Plan::argmax(op, input.spec, {&output.spec}).run({input.data, output.data}, context);
}

}  // namespace transom
