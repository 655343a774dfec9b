// The flags behind `enable()`, and the counts of hand-offs.
#include "switch.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <string>
#include <utility>

#include "core/check.hpp"
#include "core/fork_safe_mutex.hpp"
#include "interpreter.hpp"
#include "libtorch.hpp"
#include "module.hpp"

namespace transom::python {
namespace {

std::atomic<bool> windows_are_on = false;
std::atomic<bool> linear_is_on = false;
thread_local bool is_handing_off = false;

std::atomic<bool>& is_left(Device gpu) {
  // PyTorch numbers its GPUs in one byte. Metal's comes last.
  static constinit std::array<std::atomic<bool>, 129> flags{};
  return gpu.type == DeviceType::Metal ? flags.back() : flags.at(gpu.index);
}

/// Python names a GPU by a tensor on it, which may be fake.
Device gpu_of(nb::handle tensor) {
  const nb::object device = tensor.attr("device");
  if (nb::cast<std::string>(device.attr("type")) == libtorch::metal_device()) {
    return {DeviceType::Metal};
  }
  return {DeviceType::Cuda, nb::cast<int>(device.attr("index"))};
}

using Counts = std::map<std::string, std::int64_t, std::less<>>;

// Never destroyed: other threads may still make calls while the process exits.
Counts& hand_offs() {
  static auto* const counts = new Counts;
  return *counts;
}

Counts hand_off_counts(bool resets) {
  const std::lock_guard lock(core::fork_safe_mutex<Counts>());
  return resets ? std::exchange(hand_offs(), {}) : hand_offs();
}

}  // namespace

bool is_enabled() { return windows_are_on && !is_handing_off; }
bool is_linear_enabled() { return linear_is_on && !is_handing_off; }

HandingOff::HandingOff() : before_(std::exchange(is_handing_off, true)) {}
HandingOff::~HandingOff() { is_handing_off = before_; }

void count_hand_off(std::string_view reason) {
  const std::lock_guard lock(core::fork_safe_mutex<Counts>());
  const auto found = hand_offs().find(reason);
  ++(found != hand_offs().end() ? found->second : hand_offs()[std::string(reason)]);
}

bool is_set(const char* variable) {
  const char* setting = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return setting != nullptr && *setting != '\0' && setting != std::string_view("0");
}

std::optional<std::string> strict_refusal(std::string_view reason) {
  if (!is_set("TRANSOM_STRICT")) return {};
  return core::concat(reason, ", and TRANSOM_STRICT forbids handing the call to PyTorch");
}

void leave_to_pytorch(Device gpu, std::string_view why) {
  if (is_left(gpu).exchange(true)) return;
  const std::string message = core::concat("transom leaves ", gpu, " to PyTorch. ", why);
  const nb::gil_scoped_acquire gil;
  // Even where warnings are errors, PyTorch can run the call.
  if (PyErr_WarnEx(PyExc_RuntimeWarning, message.c_str(), 1) != 0) PyErr_WriteUnraisable(nullptr);
}

bool is_left_to_pytorch(Device device) { return device.type != DeviceType::Cpu && is_left(device); }

void take_back_from_pytorch(Device gpu) { is_left(gpu) = false; }

void define_switch(nb::module_& module) {
  module.def("set_enabled", [](bool windows, bool linear) {
    windows_are_on = windows;
    linear_is_on = linear;
  });
  module.def("is_enabled", is_enabled);
  module.def("set_handing_off", [](bool value) { return std::exchange(is_handing_off, value); });
  module.def("count_hand_off", count_hand_off);
  module.def("strict_refusal", strict_refusal);
  module.def("hand_off_counts", hand_off_counts);
  module.def("leave_to_pytorch", [](nb::handle tensor, std::string_view why) {
    leave_to_pytorch(gpu_of(tensor), why);
  });
  module.def("is_left_to_pytorch",
             [](nb::handle tensor) { return is_left_to_pytorch(gpu_of(tensor)); });
}

}  // namespace transom::python
