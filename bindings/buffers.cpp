// Runs operators on memory that XLA owns, where the caller brings the results and the workspace.
#include <nanobind/stl/string_view.h>

#include "layouts.hpp"
#include "module.hpp"
#include "request.hpp"

namespace transom::python {
namespace {

/// `site` is (name, pass, arguments, whether to write offsets). `layouts` are those of the members
/// of Buffers, or None. A negative `gpu` is the CPU.
Plan plan_for(const nb::tuple& site, const nb::tuple& layouts, int gpu) {
  NamedOperator& named = operator_named(site[0]);
  const auto pass = static_cast<Pass>(nb::cast<int>(site[1]));
  std::array<std::optional<TensorSpec>, 5> specs;
  for (std::size_t at = 0; at < specs.size(); ++at) {
    if (layouts[at].is_none()) continue;
    specs[at] = read_layout(named.name, "input", layouts[at]);
    specs[at]->device = gpu < 0 ? Device{} : Device{DeviceType::Cuda, gpu};
  }
  const auto& [source, result, indices, weight, bias] = specs;
  const auto address = [](const std::optional<TensorSpec>& spec) {
    return spec ? &*spec : nullptr;
  };
  const Operator op = parse_operator(named, nb::borrow<nb::tuple>(site[2]),
                                     source.value().shape.size(), nb::cast<bool>(site[3]));
  return Request{&named, pass, op, result}.plan(
      {address(source), address(named.is_product() ? weight : indices), address(bias)},
      {address(result), address(indices)});
}

std::size_t workspace_bytes(const nb::tuple& site, const nb::tuple& layouts, int gpu) {
  return plan_for(site, layouts, gpu).workspace_bytes();
}

/// `addresses` are those of the layouts, and then of the workspace and the stream.
void run(const nb::tuple& site, const nb::tuple& layouts, int gpu, const nb::tuple& addresses) {
  const Plan plan = plan_for(site, layouts, gpu);
  const auto at = [&](int place) { return PyLong_AsVoidPtr(addresses[place].ptr()); };
  const Buffers buffers{at(0), at(1), at(2), at(3), at(4)};
  const Context context{
      .stream = at(6), .workspace = at(5), .workspace_bytes = plan.workspace_bytes()};
  operator_named(site[0]).count_call(static_cast<Pass>(nb::cast<int>(site[1])));
  const ReleasedGil released;
  plan.run(buffers, context);
}

}  // namespace

void define_buffers(nb::module_& module) {
  module.attr("FORWARD") = static_cast<int>(Pass::Forward);
  module.attr("BACKWARD") = static_cast<int>(Pass::Backward);
  module.attr("SELECT") = static_cast<int>(Pass::Select);
  module.def("workspace_for_buffers", workspace_bytes);
  module.def("run_on_buffers", run);
}

}  // namespace transom::python
