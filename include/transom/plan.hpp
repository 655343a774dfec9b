// A checked problem with its chosen kernel: make it once, run it often, from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transom/operators.hpp"
#include "transom/runtime.hpp"
#include "transom/segmentation.hpp"
#include "transom/tensor.hpp"

namespace transom {

namespace core {
struct Planned;
}

struct PlanOptions {
  /// The caller's own layouts. Null means dense, in the memory format that PyTorch would give.
  const TensorSpec* result = nullptr;
  const TensorSpec* indices = nullptr;
  /// A name from Plan::candidates(). Empty leaves the choice to transom.
  std::string_view kernel{};
};

/// The addresses for one run. Those that a plan has no use for stay null.
struct Buffers {
  const void* source = nullptr;  ///< The input; for a gradient, the output's gradient.
  void* result = nullptr;        ///< The output; for a gradient, the input's gradient.
  void* indices = nullptr;       ///< Written by a forward plan, and only read by the others.
  const void* weight = nullptr;
  const void* bias = nullptr;
  const void* target = nullptr;
  void* statistics = nullptr;         ///< Written by a loss, and only read by its gradient.
  const void* grad_output = nullptr;  ///< For a loss's gradient, whose `source` is still the input.
};

class Plan {
 public:
  static Plan forward(const Operator& op, const TensorSpec& input, const PlanOptions& options = {});

  /// The transpose of the forward plan for `input`, whose data it does not need. Max pooling reads
  /// the indices that the forward wrote; other values give an unspecified result, but no access
  /// outside the buffers.
  static Plan backward(const Operator& op, const TensorSpec& input, const TensorSpec& grad_output,
                       const PlanOptions& options = {});

  /// Picks from `input` the elements that max pooling's indices name: its derivative in the
  /// direction `input`, which is also the gradient of its gradient.
  static Plan select(const Operator& op, const TensorSpec& input, const PlanOptions& options = {});

  /// input x transpose(weight) + bias, where `bias` may be null. Right for any number of rows, but
  /// it reads the weights once per 16 of them, so above that a BLAS is the better tool.
  static Plan linear(const TensorSpec& input, const TensorSpec& weight, const TensorSpec* bias,
                     const PlanOptions& options = {});

  /// `weight` has an entry for each class, or is null.
  static Plan cross_entropy(const InterpolateCrossEntropy& op, const TensorSpec& input,
                            const TensorSpec& target, const TensorSpec* weight,
                            const PlanOptions& options = {});

  /// The input's gradient. It reads the statistics that the forward wrote for the same tensors.
  static Plan cross_entropy_backward(const InterpolateCrossEntropy& op, const TensorSpec& input,
                                     const TensorSpec& target, const TensorSpec* weight,
                                     const TensorSpec& grad_output,
                                     const PlanOptions& options = {});

  static Plan argmax(const InterpolateArgmax& op, const TensorSpec& input,
                     const PlanOptions& options = {});

  /// Throws ArgumentError, with nothing written, if a buffer is null, is not aligned to its
  /// elements, or is written and overlaps another.
  void run(const Buffers& buffers, const Context& context = {}) const;

  /// The fastest equivalent plan, found by timing runs on `buffers` and remembered on disk. Its
  /// results have the same bits. While the stream is being captured it times nothing.
  [[nodiscard]] Plan tuned(const Buffers& buffers, const Context& context = {}) const;

  [[nodiscard]] const TensorSpec& source() const;
  [[nodiscard]] const TensorSpec& result() const;
  [[nodiscard]] const std::optional<TensorSpec>& indices() const;
  [[nodiscard]] const std::optional<TensorSpec>& statistics() const;
  [[nodiscard]] std::size_t workspace_bytes() const;

  [[nodiscard]] std::string_view kernel() const;
  [[nodiscard]] std::vector<std::string_view> candidates() const;
  /// The choice, and why each other kernel declined.
  [[nodiscard]] std::string explain() const;
  [[nodiscard]] std::int64_t flops() const;
  [[nodiscard]] std::int64_t bytes() const;

 private:
  friend struct core::Planned;
  explicit Plan(std::shared_ptr<const core::Planned> state) : state_(std::move(state)) {}

  std::shared_ptr<const core::Planned> state_;
};

}  // namespace transom
