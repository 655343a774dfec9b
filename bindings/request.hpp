// One call, from its Python arguments to its result.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/problem.hpp"
#include "library.hpp"
#include "operators.hpp"
#include "transom/plan.hpp"

namespace transom::python {

using core::Pass;

/// The arrays that a call reads: (input), (input, weight, bias), or for a derivative the incoming
/// gradient and max pooling's indices.
struct Inputs {
  static constexpr std::size_t kMost = 3;

  const Library* library = nullptr;
  std::array<Array, kMost> arrays;

  Inputs() = default;
  Inputs(const NamedOperator& named, Pass pass, const nb::tuple& objects);
};

using InputSpecs = std::array<const TensorSpec*, Inputs::kMost>;

InputSpecs specs_of(const Inputs& inputs);
std::string_view input_name(const NamedOperator& named, Pass pass, std::size_t at);

/// Everything that makes a plan, but for the inputs' layouts.
struct Request {
  NamedOperator* named = nullptr;
  Pass pass = Pass::Forward;
  Operator op;
  std::optional<TensorSpec> forward_input{};  // Pass::Backward only.
  std::string kernel{};

  [[nodiscard]] Plan plan(const InputSpecs& inputs, PlanOptions options = {}) const;
  [[nodiscard]] bool writes_indices(const Plan& plan) const {
    return pass == Pass::Forward && plan.indices();
  }
};

/// A plan with every array that one run of it needs.
class Run {
 public:
  /// Allocates the results, unless `out` holds them.
  Run(const Request& request, Plan plan, const Inputs& inputs, nb::handle out);

  /// Runs the plan, and returns results().
  nb::object operator()();
  [[nodiscard]] Plan tuned();
  /// An array, or (values, indices).
  [[nodiscard]] nb::object results() const;
  /// Makes the checks that running would, for a caller that fills the results itself.
  void check_overlap() const;

 private:
  void adopt(nb::handle out);
  void run_on(Device device) const;
  [[nodiscard]] Buffers buffers() const;

  const Request& request_;
  Plan plan_;
  const Inputs& inputs_;
  bool has_out_;
  Array result_;
  Array indices_;
};

}  // namespace transom::python
