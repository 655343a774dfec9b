// What a Plan points to: a call, the kernel that was chosen for it, and that kernel's program.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/backend.hpp"
#include "core/call.hpp"
#include "transom/plan.hpp"

namespace transom::core {

struct Candidate {
  const Kernel* kernel;
  Estimate estimate;
};

/// What each of the back end's kernels for this kind of problem says of it, in their order. An
/// empty result belongs to the last of them.
std::vector<Candidate> candidates_for(const Problem& problem);

/// The kernel that a call of `op` gets unless it names one.
const Kernel& best_kernel(std::string_view op, const Problem& problem);

/// Has the background thread compile for the gradient of this call, as it usually arrives.
void anticipate_gradient(const Operator& op, const TensorSpec& input, const TensorSpec& output);

struct Planned {
  Call call;
  const Kernel* kernel = nullptr;
  bool kernel_was_named = false;
  std::unique_ptr<Program> program;  // Null if the result is empty.
  std::array<Extent, kOperandCount> extents{};

  /// Chooses the kernel, unless it is named, and builds its program.
  static std::shared_ptr<const Planned> make(Call call, std::string_view kernel_name);

  static const Planned& of(const Plan& plan) { return *plan.state_; }
  static Plan wrap(std::shared_ptr<const Planned> state) { return Plan(std::move(state)); }

  /// Every variant of the plan's kernel, the default first.
  [[nodiscard]] std::vector<Plan> variants() const;
  /// Empty if the kernel has no such variant.
  [[nodiscard]] std::optional<Plan> with(const Kernel& other, int variant) const;
};

}  // namespace transom::core
