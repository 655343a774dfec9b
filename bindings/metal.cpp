// The Metal back end's launcher, which passes each job and its tensors to Python.
#include "metal.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "library.hpp"
#include "libtorch.hpp"
#include "metal/backend.hpp"
#include "metal/trial.hpp"
#include "module.hpp"
#include "switch.hpp"

namespace transom::python {
namespace {

constexpr Device kMetal{DeviceType::Metal};

using Addresses = std::array<const void*, metal::kOperandCount>;

Addresses listed(const Buffers& buffers) {
  return {buffers.source, buffers.result, buffers.indices, buffers.weight, buffers.bias};
}

/// What a run passes to the launcher, in place of a stream.
struct Binding {
  Addresses handles;
  Addresses addresses;
  const void* workspace;
};

nb::object tensor_of(const void* handle) {
  if (handle == nullptr) return nb::none();
  return result_of([&] { return libtorch::to_python(libtorch::tensor_of(handle)); });
}

template <class Element>
nb::bytes bytes_of(const std::vector<Element>& values) {
  return nb::bytes(values.data(), values.size() * sizeof(Element));
}

/// A `metal.Schedule`'s fields. PyTorch passes a list as int64s, so each holds two of the numbers.
nb::tuple describe(const metal::Schedule& schedule) {
  nb::list launches;
  for (const metal::Launch& launch : schedule.launches) {
    std::array<std::int64_t, (sizeof(metal::Numbers) + 7) / 8> pairs{};
    std::memcpy(pairs.data(), &launch.numbers, sizeof(metal::Numbers));
    nb::list numbers;
    for (const std::int64_t pair : pairs) numbers.append(pair);
    nb::list buffers;
    for (const metal::Buffer buffer : launch.buffers) buffers.append(static_cast<int>(buffer));
    launches.append(nb::make_tuple(launch.shader.source(), buffers, numbers, launch.threads()));
  }
  return nb::make_tuple(launches, bytes_of(schedule.table), schedule.workspace_bytes);
}

nb::tuple describe_trial(const metal::Job& job) {
  const metal::Trial trial = metal::trial_of(job.planner, job.problem);
  nb::list operands;
  for (const auto& [dtype, bytes, is_written] : trial.operands) {
    operands.append(nb::make_tuple(name_of(dtype), bytes_of(bytes), is_written));
  }
  return nb::make_tuple(describe(trial.schedule), operands);
}

class PythonLauncher final : public metal::Launcher {
 public:
  void prepare(const metal::Job& job) const override {
    const nb::gil_scoped_acquire gil;
    ask("prepare", job);
  }

  void launch(const metal::Job& job, const Buffers& buffers,
              const Context& context) const override {
    const auto& [handles, first_addresses, workspace] = *static_cast<Binding*>(context.stream);
    const Addresses addresses = listed(buffers);
    const nb::gil_scoped_acquire gil;
    nb::list tensors;
    for (std::size_t at = 0; at < handles.size(); ++at) {
      nb::object tensor = tensor_of(handles[at]);
      // The core steps through the leading axes of `linear` that do not merge into rows.
      const auto bytes =
          static_cast<const char*>(addresses[at]) - static_cast<const char*>(first_addresses[at]);
      if (bytes != 0 && !tensor.is_none()) {
        tensor = call(attribute("advanced"), tensor, nb::int_(bytes));
      }
      tensors.append(tensor);
    }
    tensors.append(tensor_of(workspace));
    ask("launch", job, tensors);
  }

 private:
  static nb::object attribute(const char* name) {
    return nb::module_::import_("transom._torch.metal").attr(name);
  }

  template <class... Values>
  static void ask(const char* function, const metal::Job& job, const Values&... values) {
    const nb::object fault =
        call(attribute(function), nb::cast(&job, nb::rv_policy::reference), values...);
    if (!fault.is_none()) throw DeviceError(nb::cast<std::string>(fault));
  }
};

}  // namespace

void* MetalAddresses::of(const void* handle) {
  if (handle == nullptr) return nullptr;
  const auto [storage, offset] = libtorch::place_of(libtorch::tensor_of(handle));
  auto found = std::ranges::find(storages_, storage);
  if (found == storages_.end()) found = storages_.insert(found, storage);
  const auto slot = static_cast<std::uintptr_t>(found - storages_.begin() + 1);
  return reinterpret_cast<void*>((slot << 48U) + offset);  // NOLINT(performance-no-int-to-ptr)
}

void run_on_metal(const Plan& plan, const Buffers& handles) {
  auto [context, workspace] =
      OwningContext<libtorch::NewTensor>({}, kMetal, plan.workspace_bytes(), libtorch::allocate);
  MetalAddresses addresses;
  const Buffers buffers{addresses.of(handles.source), addresses.of(handles.result),
                        addresses.of(handles.indices), addresses.of(handles.weight),
                        addresses.of(handles.bias)};
  Binding binding{listed(handles), listed(buffers), context.workspace};
  context.stream = &binding;
  context.workspace = addresses.of(context.workspace);
  plan.run(buffers, context);
}

void define_metal(nb::module_& module) {
  metal::set_launcher(*new PythonLauncher);
  nb::class_<metal::Job>(module, "MetalJob")
      .def_ro("id", &metal::Job::id)
      .def_prop_ro("kernel", [](const metal::Job& job) { return job.planner.name; })
      .def("schedule", [](const metal::Job& job) { return describe(job.schedule); })
      .def("trial", describe_trial);
  module.attr("METAL_GROUP_SIZE") = metal::kThreads;
  module.def("metal_device", libtorch::metal_device);
  module.def("stand_in_for_metal", [](std::string_view device) {
    libtorch::stand_in_for_metal(device);
    take_back_from_pytorch(kMetal);
  });
}

}  // namespace transom::python
