// Plans a call, finds or allocates its results, and runs it.
#include "request.hpp"

#include "core/layout.hpp"
#include "libtorch.hpp"
#include "metal.hpp"

namespace transom::python {
namespace {

/// Below this many bytes or operations a CPU call takes a few microseconds, which is less than
/// winning the GIL back from another thread can.
constexpr std::int64_t kTinyWork = 1 << 14;

}  // namespace

Inputs::Inputs(const NamedOperator& named, Pass pass, const nb::tuple& objects)
    : library(&library_of({named.name, input_name(named, pass, 0)}, objects[0])) {
  const std::size_t required = named.is_product() ? 2 : 1;
  for (std::size_t at = 0; at < std::max(std::min(objects.size(), kMost), required); ++at) {
    const nb::handle object = at < objects.size() ? nb::handle(objects[at]) : nb::handle(Py_None);
    if (at >= required && object.is_none()) continue;
    arrays[at] = library->view({named.name, input_name(named, pass, at)}, object, Access::Read);
  }
}

InputSpecs specs_of(const Inputs& inputs) {
  InputSpecs specs{};
  for (std::size_t at = 0; at < specs.size(); ++at) {
    if (inputs.arrays[at]) specs[at] = &inputs.arrays[at].view.spec;
  }
  return specs;
}

std::string_view input_name(const NamedOperator& named, Pass pass, std::size_t at) {
  if (at == 0) return pass == Pass::Backward ? "grad_output" : "input";
  if (!named.is_product()) return "indices";
  return at == 1 ? "weight" : "bias";
}

Plan Request::plan(const InputSpecs& inputs, PlanOptions options) const {
  options.kernel = kernel;
  if (named->is_product()) return Plan::linear(*inputs[0], *inputs[1], inputs[2], options);
  if (pass == Pass::Forward) return Plan::forward(op, *inputs[0], options);
  options.indices = inputs[1];
  if (pass == Pass::Select) return Plan::select(op, *inputs[0], options);
  return Plan::backward(op, *forward_input, *inputs[0], options);
}

Run::Run(const Request& request, Plan plan, const Inputs& inputs, nb::handle out)
    : request_(request), plan_(std::move(plan)), inputs_(inputs), has_out_(!out.is_none()) {
  if (has_out_) {
    adopt(out);
    return;
  }
  result_ = inputs.library->allocate(plan_.result());
  if (request.writes_indices(plan_)) indices_ = inputs.library->allocate(*plan_.indices());
}

void Run::adopt(nb::handle out) {
  const std::string_view name = request_.named->name;
  const Library& library = *inputs_.library;
  PlanOptions options;
  if (request_.writes_indices(plan_)) {
    if (!Argument(name, "out", out).is_sequence() || nb::len(out) != 2) {
      throw nb::type_error(core::concat(name, ": out must be a pair (values, indices), got ",
                                        nb::inst_name(out).c_str())
                               .c_str());
    }
    result_ = library.view({name, "out"}, out[0], Access::Write);
    indices_ = library.view({name, "out's indices"}, out[1], Access::Write);
    options.indices = &indices_.view.spec;
  } else {
    result_ = library.view({name, "out"}, out, Access::Write);
  }
  options.result = &result_.view.spec;
  const bool fits = core::is_same_layout(*options.result, plan_.result()) &&
                    (!indices_ || core::is_same_layout(*options.indices, *plan_.indices()));
  if (!fits) plan_ = request_.plan(specs_of(inputs_), options);
}

Buffers Run::buffers() const {
  const auto& [first, second, third] = inputs_.arrays;
  Buffers buffers{.source = first.view.data, .result = result_.view.data};
  if (request_.named->is_product()) {
    buffers.weight = second.view.data;
    buffers.bias = third.view.data;
  } else {
    buffers.indices = indices_ ? indices_.view.data : second.view.data;
  }
  return buffers;
}

void Run::run_on(Device device) const {
  const auto [context, workspace] = context_in(*inputs_.library, device, plan_.workspace_bytes());
  // Even a tiny CUDA call may compile its kernel, or wait for room in the launch queue.
  if (device.type == DeviceType::Cpu && std::max(plan_.bytes(), plan_.flops()) < kTinyWork) {
    return plan_.run(buffers(), context);
  }
  const ReleasedGil released;
  plan_.run(buffers(), context);
}

nb::object Run::operator()() {
  const Library& library = *inputs_.library;
  const Device device = result_.view.spec.device;
  const libtorch::ProfilerRange range(request_.named->name, request_.pass == Pass::Backward);
  device.type == DeviceType::Metal ? run_on_metal(plan_, buffers()) : run_on(device);
  if (has_out_) library.mark_written(result_);
  if (has_out_ && indices_) library.mark_written(indices_);
  library.finish(device);
  request_.named->count_call(request_.pass);
  return results();
}

Plan Run::tuned() {
  const Library& library = *inputs_.library;
  const Device device = result_.view.spec.device;
  const auto [context, workspace] = context_in(library, device, plan_.workspace_bytes());
  {
    const ReleasedGil released;
    plan_ = plan_.tuned(buffers(), context);
  }
  library.finish(device);
  return plan_;
}

nb::object Run::results() const {
  if (!indices_) return result_.owner;
  return nb::make_tuple(result_.owner, inputs_.library->indices_for_caller(
                                           request_.named->name, inputs_.arrays[0], indices_));
}

void Run::check_overlap() const {
  MetalAddresses on_metal;
  const auto address_of = [&](const TensorView& view) {
    return view.spec.device.type == DeviceType::Metal ? on_metal.of(view.data) : view.data;
  };
  const auto check = [&](const Array& a, const Array& b) {
    if (a && b &&
        core::overlap(address_of(a.view), core::extent_of(a.view.spec), address_of(b.view),
                      core::extent_of(b.view.spec))) {
      core::refuse(request_.named->name, "out must not overlap another array of the call");
    }
  };
  check(result_, indices_);
  for (const Array& input : inputs_.arrays) {
    check(result_, input);
    check(indices_, input);
  }
}

}  // namespace transom::python
