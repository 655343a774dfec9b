// The plan that transom.plan() wraps.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/planned.hpp"
#include "module.hpp"
#include "request.hpp"

namespace transom::python {
namespace {

std::string describe(const TensorSpec* spec) {
  if (spec == nullptr) return "None";
  return core::concat(spec->dtype, " on ", spec->device, " with shape ", spec->shape,
                      " and strides ", spec->strides);
}

/// A plan that remembers what it was made for, so that it can refuse anything else.
class BoundPlan {
 public:
  BoundPlan(Request request, const InputSpecs& inputs)
      : request_(std::move(request)), plan_(request_.plan(inputs)) {
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      if (inputs[at] != nullptr) expected_[at] = *inputs[at];
    }
    if (request_.pass != Pass::Forward) expected_[1] = plan_.indices();
    if (program() != nullptr) program()->expect_repeats();
  }

  static BoundPlan forward(nb::handle name, const nb::tuple& arrays, const nb::tuple& arguments,
                           std::string kernel) {
    NamedOperator& named = operator_named(name);
    const Inputs inputs(named, Pass::Forward, arrays);
    const int rank = inputs.arrays[0].view.spec.shape.size();
    return {{&named,
             Pass::Forward,
             parse_operator(named, arguments, rank, false),
             {},
             std::move(kernel)},
            specs_of(inputs)};
  }

  /// The same problem, where max pooling that returns no indices records its offsets.
  [[nodiscard]] BoundPlan with_offsets(std::string kernel) const {
    return {recording(std::move(kernel)), expected()};
  }

  [[nodiscard]] BoundPlan backward(nb::handle grad_output, std::string kernel) const {
    if (request_.named->is_product()) {
      core::refuse("linear", "its gradients are the array library's products, and have no plan");
    }
    Request request = recording(std::move(kernel));
    request.pass = Pass::Backward;
    request.forward_input = expected_[0];
    const Inputs inputs(*request.named, Pass::Backward, nb::make_tuple(grad_output));
    return {std::move(request), specs_of(inputs)};
  }

  [[nodiscard]] std::vector<BoundPlan> variants() const {
    std::vector<BoundPlan> all;
    for (Plan& variant : core::Planned::of(plan_).variants())
      all.push_back(with(std::move(variant)));
    return all;
  }

  /// As the first calls of the problem run without a plan.
  [[nodiscard]] BoundPlan unfitted() const {
    const core::Planned& planned = core::Planned::of(plan_);
    return with(planned.with(*planned.kernel, 0).value());
  }

  [[nodiscard]] BoundPlan tuned(const nb::tuple& arrays) const {
    const Inputs inputs = checked(arrays);
    return with(Run(request_, plan_, inputs, Py_None).tuned());
  }

  [[nodiscard]] nb::object run(const nb::tuple& arrays, nb::handle out) const {
    const Inputs inputs = checked(arrays);
    return Run(request_, plan_, inputs, out)();
  }

  [[nodiscard]] nb::object results(const nb::tuple& arrays, nb::handle out) const {
    const Inputs inputs = checked(arrays);
    const Run run(request_, plan_, inputs, out);
    run.check_overlap();
    return run.results();
  }

  [[nodiscard]] bool accepts(const nb::tuple& arrays) const {
    return !first_mismatch(specs_of(Inputs(*request_.named, request_.pass, arrays)));
  }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  /// Null if the result is empty.
  [[nodiscard]] const core::Program* program() const {
    return core::Planned::of(plan_).program.get();
  }

 private:
  [[nodiscard]] BoundPlan with(Plan plan) const {
    BoundPlan other = *this;
    other.plan_ = std::move(plan);
    return other;
  }

  [[nodiscard]] Request recording(std::string kernel) const {
    Request request = request_;
    request.kernel = std::move(kernel);
    core::record_offsets(request.op);
    return request;
  }

  [[nodiscard]] InputSpecs expected() const {
    InputSpecs specs{};
    for (std::size_t at = 0; at < specs.size(); ++at) {
      if (const auto& spec = expected_[at]) specs[at] = &*spec;
    }
    return specs;
  }

  [[nodiscard]] std::optional<std::size_t> first_mismatch(const InputSpecs& given) const {
    const InputSpecs wanted = expected();
    for (std::size_t at = 0; at < given.size(); ++at) {
      const bool both = given[at] != nullptr && wanted[at] != nullptr;
      if (both ? !core::is_same_layout(*given[at], *wanted[at]) : given[at] != wanted[at])
        return at;
    }
    return std::nullopt;
  }

  [[nodiscard]] Inputs checked(const nb::tuple& arrays) const {
    Inputs inputs(*request_.named, request_.pass, arrays);
    const InputSpecs given = specs_of(inputs);
    if (const auto at = first_mismatch(given)) {
      core::refuse(request_.named->name, input_name(*request_.named, request_.pass, *at),
                   " must be ", describe(expected()[*at]), ", as it was for the plan, got ",
                   describe(given[*at]));
    }
    return inputs;
  }

  Request request_;
  Plan plan_;
  std::array<std::optional<TensorSpec>, Inputs::kMost> expected_;
};

}  // namespace

void define_plan(nb::module_& module) {
  nb::class_<BoundPlan>(module, "Plan")
      .def_static("forward", BoundPlan::forward)
      .def("with_offsets", &BoundPlan::with_offsets)
      .def("backward", &BoundPlan::backward)
      .def("variants", &BoundPlan::variants)
      .def("unfitted", &BoundPlan::unfitted)
      .def("tuned", &BoundPlan::tuned)
      .def("run", &BoundPlan::run, nb::arg(), nb::arg().none())
      .def("results", &BoundPlan::results, nb::arg(), nb::arg().none())
      .def("accepts", &BoundPlan::accepts)
      .def("output_shape",
           [](const BoundPlan& self) { return to_tuple(self.plan().result().shape); })
      .def("kernel", [](const BoundPlan& self) { return self.plan().kernel(); })
      .def("candidates", [](const BoundPlan& self) { return self.plan().candidates(); })
      .def("flops", [](const BoundPlan& self) { return self.plan().flops(); })
      .def("bytes", [](const BoundPlan& self) { return self.plan().bytes(); })
      .def("explain", [](const BoundPlan& self) { return self.plan().explain(); })
      .def("describe",
           [](const BoundPlan& self) {
             return self.program() == nullptr ? std::string() : self.program()->describe();
           })
      .def("prepare", [](const BoundPlan& self) {
        const ReleasedGil released;
        if (self.program() != nullptr) self.program()->prepare();
      });
}

}  // namespace transom::python
