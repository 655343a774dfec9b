// interpolate_cross_entropy, its gradient and interpolate_argmax, on the arrays of any library.
#include <nanobind/stl/string_view.h>

#include "core/call.hpp"
#include "layouts.hpp"
#include "library.hpp"
#include "libtorch.hpp"
#include "module.hpp"
#include "segmentation.hpp"

namespace transom::python {
namespace {

constexpr std::string_view kLoss = "interpolate_cross_entropy";
constexpr std::string_view kArgmax = "interpolate_argmax";

// For transom.report(), under the GIL.
std::int64_t loss_calls = 0;
std::int64_t gradient_calls = 0;
std::int64_t argmax_calls = 0;

LossReduction read_reduction(const Argument& argument) {
  const std::string_view name = argument.text();
  if (name == "none") return LossReduction::None;
  if (name == "mean") return LossReduction::Mean;
  if (name == "sum") return LossReduction::Sum;
  argument.refuse("must be 'none', 'mean' or 'sum'");
}

/// From (mode, align_corners, ignore_index, reduction, label_smoothing).
InterpolateCrossEntropy parse_loss(const nb::tuple& options, bool keeps_statistics) {
  const auto option = [&](int at, std::string_view name) {
    return Argument(kLoss, name, options[at]);
  };
  if (option(2, "ignore_index").is_none()) option(2, "ignore_index").wrong_type("an int");
  return {option(0, "mode").mode(),
          option(1, "align_corners").optional(&Argument::flag),
          option(2, "ignore_index").integer(),
          read_reduction(option(3, "reduction")),
          option(4, "label_smoothing").real(),
          keeps_statistics};
}

/// From (size, scale_factor, mode, align_corners, dtype).
InterpolateArgmax parse_argmax(const nb::tuple& options, const TensorSpec& input) {
  const auto option = [&](int at, std::string_view name) {
    return Argument(kArgmax, name, options[at]);
  };
  const auto per_axis = [&](const Argument& argument, auto read) {
    if (argument.is_sequence() && argument.size() != input.shape.size() - 2) {
      argument.refuse("must have an entry for each spatial axis of ", input.shape);
    }
    return argument.is_none() ? decltype((argument.*read)()){} : (argument.*read)();
  };
  const auto dtype = dtype_named(option(4, "dtype").text());
  if (!dtype) option(4, "dtype").refuse("must be an integer type");
  return {per_axis(option(0, "size"), &Argument::integers),
          per_axis(option(1, "scale_factor"), &Argument::reals), option(2, "mode").mode(),
          option(3, "align_corners").optional(&Argument::flag), *dtype};
}

/// Views (input, target, weight), where the last may be None.
struct LossInputs {
  explicit LossInputs(const nb::tuple& arrays)
      : library(library_of({kLoss, "input"}, arrays[0])),
        input(read("input", arrays[0])),
        target(read("target", arrays[1])),
        weight(arrays[2].is_none() ? Array{} : read("weight", arrays[2])) {}

  [[nodiscard]] Array read(std::string_view name, nb::handle array) const {
    return library.view({kLoss, name}, array, Access::Read);
  }
  [[nodiscard]] const TensorSpec* weight_spec() const {
    return weight ? &weight.view.spec : nullptr;
  }
  [[nodiscard]] Buffers buffers(const Array& result, const Array& statistics) const {
    return {.source = input.view.data,
            .result = result.view.data,
            .weight = weight.view.data,
            .target = target.view.data,
            .statistics = statistics.view.data};
  }

  const Library& library;
  Array input;
  Array target;
  Array weight;
};

void run(const Library& library, const Plan& plan, const Buffers& buffers) {
  const Device device = plan.source().device;
  const auto [context, workspace] = context_in(library, device, plan.workspace_bytes());
  {
    const ReleasedGil released;
    plan.run(buffers, context);
  }
  library.finish(device);
}

nb::object cross_entropy(const nb::tuple& arrays, const nb::tuple& options, bool keeps_statistics) {
  const LossInputs inputs(arrays);
  const Plan plan =
      Plan::cross_entropy(parse_loss(options, keeps_statistics), inputs.input.view.spec,
                          inputs.target.view.spec, inputs.weight_spec());
  const Array loss = inputs.library.allocate(plan.result());
  const Array statistics = keeps_statistics ? inputs.library.allocate(*plan.statistics()) : Array{};
  const libtorch::ProfilerRange range(kLoss, false);
  run(inputs.library, plan, inputs.buffers(loss, statistics));
  ++loss_calls;
  return keeps_statistics ? nb::make_tuple(loss.owner, statistics.owner) : loss.owner;
}

nb::object cross_entropy_backward(const nb::tuple& arrays, const nb::tuple& options) {
  const LossInputs inputs(arrays);
  const Array statistics = inputs.read("statistics", arrays[3]);
  const Array incoming = inputs.read("grad_output", arrays[4]);
  const Plan plan = Plan::cross_entropy_backward(parse_loss(options, true), inputs.input.view.spec,
                                                 inputs.target.view.spec, inputs.weight_spec(),
                                                 incoming.view.spec);
  if (!core::is_same_layout(statistics.view.spec, *plan.statistics())) {
    core::refuse(kLoss, "statistics must be as the forward pass wrote them");
  }
  const Array gradient = inputs.library.allocate(plan.result());
  Buffers buffers = inputs.buffers(gradient, statistics);
  buffers.grad_output = incoming.view.data;
  const libtorch::ProfilerRange range(kLoss, true);
  run(inputs.library, plan, buffers);
  ++gradient_calls;
  return gradient.owner;
}

nb::object argmax(nb::handle array, nb::handle options, nb::handle out) {
  const Library& library = library_of({kArgmax, "input"}, array);
  const Array input = library.view({kArgmax, "input"}, array, Access::Read);
  Array result = out.is_none() ? Array{} : library.view({kArgmax, "out"}, out, Access::Write);
  const Plan plan = Plan::argmax(parse_argmax(nb::tuple(options), input.view.spec), input.view.spec,
                                 {.result = result ? &result.view.spec : nullptr});
  if (!result) result = library.allocate(plan.result());
  const libtorch::ProfilerRange range(kArgmax, false);
  run(library, plan, {input.view.data, result.view.data});
  if (!out.is_none()) library.mark_written(result);
  ++argmax_calls;
  return result.owner;
}

/// `layouts` are those of (input, target, weight), and for the gradient's then grad_output's.
nb::tuple cross_entropy_layout(const nb::tuple& layouts, const nb::tuple& options) {
  const auto optional = [&](std::size_t at, std::string_view name) -> std::optional<TensorSpec> {
    if (at >= layouts.size() || layouts[at].is_none()) return std::nullopt;
    return read_layout(kLoss, name, layouts[at]);
  };
  const auto weight = optional(2, "weight");
  const auto incoming = optional(3, "grad_output");
  const core::Call call =
      core::cross_entropy_call(parse_loss(options, false), read_layout(kLoss, "input", layouts[0]),
                               read_layout(kLoss, "target", layouts[1]),
                               weight ? &*weight : nullptr, incoming ? &*incoming : nullptr, {});
  return write_layout(*call.tensors[core::kResult]);
}

nb::tuple argmax_layout(nb::handle layout, const nb::tuple& options) {
  const TensorSpec input = read_layout(kArgmax, "input", layout);
  const core::Call call = core::argmax_call(parse_argmax(options, input), input, {});
  return write_layout(*call.tensors[core::kResult]);
}

}  // namespace

std::vector<std::pair<std::string, std::int64_t>> segmentation_call_counts(bool resets) {
  const auto read = [&](std::int64_t& count) { return resets ? std::exchange(count, 0) : count; };
  return {{std::string(kLoss), read(loss_calls)},
          {core::concat(kLoss, "_backward"), read(gradient_calls)},
          {std::string(kArgmax), read(argmax_calls)}};
}

void define_segmentation(nb::module_& module) {
  module.def("cross_entropy", cross_entropy);
  module.def("cross_entropy_backward", cross_entropy_backward);
  module.def("cross_entropy_layout", cross_entropy_layout);
  define(module, "argmax", argmax);
  module.def("argmax_layout", argmax_layout);
}

}  // namespace transom::python
