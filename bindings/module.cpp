// The extension module's entry point, and the functions that concern the whole process.
#include "module.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/backend.hpp"
#include "core/background.hpp"
#include "core/disk_cache.hpp"
#include "libtorch.hpp"
#include "operators.hpp"
#include "segmentation.hpp"
#include "torch_library.hpp"

namespace transom::python {
namespace {

void define_errors() {
  const nb::module_ errors = nb::module_::import_("transom._errors");
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* module) {
        const auto raise = [&](const char* type, const std::exception& error) {
          PyErr_SetString(nb::getattr(static_cast<PyObject*>(module), type).ptr(), error.what());
        };
        try {
          std::rethrow_exception(thrown);
        } catch (const ArgumentError& error) {
          raise("ArgumentError", error);
        } catch (const DeviceError& error) {
          raise("DeviceError", error);
        }
      },
      errors.inc_ref().ptr());
}

auto facts() {
  std::vector<std::pair<std::string, std::string>> all;
  for (const core::Backend* backend : core::all_backends()) {
    for (auto& fact : backend->facts()) all.push_back(std::move(fact));
  }
  return all;
}

nb::tuple disk_cache() {
  const core::DiskCache& cache = core::DiskCache::standard();
  const core::DiskCache::Usage usage = cache.usage();
  return nb::make_tuple(nb::steal(PyUnicode_DecodeFSDefault(cache.folder().c_str())), usage.entries,
                        usage.bytes);
}

auto call_counts(bool resets) {
  auto counts = segmentation_call_counts(resets);
  const auto read = [&](std::atomic<std::int64_t>& count) {
    return resets ? count.exchange(0) : count.load();
  };
  for (NamedOperator& named : named_operators()) {
    counts.emplace_back(named.name, read(named.forward_calls));
    counts.emplace_back(core::concat(named.name, "_backward"), read(named.backward_calls));
  }
  return counts;
}

void set_threads(nb::handle count) {
  const Argument argument("set_num_threads", "n", count);
  const std::int64_t threads = argument.integer();
  if (!std::in_range<int>(threads)) argument.refuse("must fit in 32 bits");
  const ReleasedGil released;
  set_num_threads(static_cast<int>(threads));
}

void define_runtime(nb::module_& module) {
  module.def("cache_info", [] {
    const CacheInfo info = cache_info();
    return nb::make_tuple(info.plans, info.hits, info.misses, info.compiled);
  });
  module.def("cache_clear", cache_clear);
  module.def("finish_background_work", core::finish_background_work, nb::call_guard<ReleasedGil>());
  define(module, "set_num_threads", set_threads);
  module.def("call_counts", call_counts);
  module.def("facts", facts, nb::call_guard<ReleasedGil>());
  module.def("disk_cache", disk_cache);
  module.def("disk_cache_faults", [] { return core::DiskCache::standard().faults(); });
  module.def(
      "clear_disk_cache", [] { core::DiskCache::standard().clear(); },
      nb::call_guard<ReleasedGil>());
  module.def("is_forward_mode", libtorch::is_forward_mode);
  module.def("bind_torch", bind_torch);
}

}  // namespace
}  // namespace transom::python

// NOLINTNEXTLINE: the macro defines the entry point as nanobind wants it.
NB_MODULE(_native, module) {
  using namespace transom::python;
  // Plans that a program still holds at exit are not leaks worth a warning.
  nb::set_leak_warnings(false);
  define_errors();
  libtorch::watch_forks();
  // This comes before exit() does anything, whichever thread imported the module.
  Py_AtExit(transom::core::cancel_background_work);
  define_runtime(module);
  define_autograd(module);
  define_buffers(module);
  define_calls(module);
  define_composites(module);
  define_costs(module);
  define_device_kernels(module);
  define_layouts(module);
  define_library(module);
  define_metal(module);
  define_nn_modules(module);
  define_operators(module);
  define_plan(module);
  define_preprocess(module);
  define_segmentation(module);
  define_switch(module);
}
