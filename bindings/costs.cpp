// Reads and sets a back end's cost constants, for benchmarks/refit.py.
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cmath>

#include "core/backend.hpp"
#include "core/check.hpp"
#include "module.hpp"

namespace transom::python {
namespace {

namespace nb = nanobind;
using Entry = core::CostTable::Entry;

constexpr std::string_view kName = "cost constants";

std::deque<Entry>& entries_of(std::string_view device) {
  if (device != "cpu" && device != "cuda") {
    core::refuse(kName, "device must be 'cpu' or 'cuda', got '", device, "'");
  }
  const DeviceType type = device == "cpu" ? DeviceType::Cpu : DeviceType::Cuda;
  return core::backend_for(type).cost_table().entries();
}

nb::dict cost_constants(std::string_view device) {
  nb::dict constants;
  for (const auto& [name, value] : entries_of(device)) constants[nb::cast(name)] = value;
  return constants;
}

void set_cost_constant(std::string_view device, std::string_view name, double value) {
  std::deque<Entry>& entries = entries_of(device);
  const auto entry = std::ranges::find(entries, name, &Entry::name);
  if (entry == entries.end()) core::refuse(kName, device, " has none named '", name, "'");
  if (!std::isfinite(value)) core::refuse(kName, name, " must be finite, got ", value);
  entry->value = value;
  cache_clear();
}

}  // namespace

void define_costs(nb::module_& module) {
  module.def("cost_constants", cost_constants);
  module.def("set_cost_constant", set_cost_constant);
}

}  // namespace transom::python
