#include "cuda/program.hpp"

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "core/disk_cache.hpp"
#include "core/fork_safe_mutex.hpp"
#include "cuda/kernels/arguments.hpp"

namespace transom::cuda {
namespace {

std::atomic<std::int64_t> compilations{0};

Gpu::Function load_or_compile(const Gpu& gpu, const std::string& source, const std::string& entry) {
  const core::DiskCache& disk = core::DiskCache::standard();
  const int architecture = gpu.hardware().architecture;
  const std::string key = compiler().key(source, architecture);
  if (const auto image = disk.load(key)) {
    try {
      return gpu.load(*image, entry);
    } catch (const DeviceError&) {
      // An entry that the driver refuses is a miss like any other.
    }
  }
  const std::string image = compiler().compile(source, architecture);
  ++compilations;
  disk.store(key, image);
  return gpu.load(image, entry);
}

/// Loads each kernel once per GPU. Different kernels compile in parallel.
Gpu::Function function_of(const Gpu& gpu, const std::string& source, const std::string& entry) {
  struct Slot {
    std::mutex mutex;
    Gpu::Function function = nullptr;
  };
  static auto* const slots = new std::map<std::pair<const Gpu*, std::string>, Slot>;
  Slot& slot = [&]() -> Slot& {
    const std::lock_guard lock(core::fork_safe_mutex<Slot>());
    return (*slots)[{&gpu, source}];
  }();
  const std::lock_guard lock(slot.mutex);
  if (slot.function == nullptr) slot.function = load_or_compile(gpu, source, entry);
  return slot.function;
}

template <class... Addresses>
bool aligned(Addresses... addresses) {
  return (reinterpret_cast<std::uintptr_t>(addresses) | ...) % 16 == 0;
}

class ScheduledProgram final : public core::Program {
 public:
  ScheduledProgram(const Gpu& gpu, Schedule schedule, bool writes_indices)
      : gpu_(gpu),
        schedule_(std::move(schedule)),
        writes_indices_(writes_indices),
        functions_(schedule_.launches.size()) {}

  void run(const Buffers& buffers, const Context& context) const override {
    for (std::size_t at = 0; at < functions_.size(); ++at) {
      const Launch& launch = schedule_.launches[at];
      Pointers pointers{static_cast<const char*>(buffers.source) + launch.source_offset,
                        static_cast<char*>(buffers.result) + launch.result_offset,
                        static_cast<char*>(buffers.indices) + launch.indices_offset,
                        buffers.weight,
                        buffers.bias,
                        context.workspace};
      auto* const workspace = static_cast<char*>(context.workspace);
      if (launch.source_in_workspace) pointers.source = workspace + *launch.source_in_workspace;
      if (launch.result_in_workspace) pointers.result = workspace + *launch.result_in_workspace;
      const bool loads_aligned =
          aligned(pointers.source, pointers.weight, writes_indices_ ? nullptr : pointers.indices);
      const bool stores_aligned =
          aligned(pointers.result, writes_indices_ ? pointers.indices : nullptr);
      std::array<void*, 2> parameters{&pointers, const_cast<std::byte*>(launch.arguments.data())};
      gpu_.launch(function(at, loads_aligned, stores_aligned), launch.grid, parameters.data(),
                  context.stream);
    }
  }

  void prepare() const override {
    for (std::size_t at = 0; at < functions_.size(); ++at) function(at, true, true);
  }

  [[nodiscard]] std::string describe() const override { return schedule_.label; }
  [[nodiscard]] std::size_t workspace_bytes() const override { return schedule_.workspace_bytes; }

 private:
  Gpu::Function function(std::size_t at, bool loads_aligned, bool stores_aligned) const {
    std::atomic<Gpu::Function>& known =
        functions_[at][(loads_aligned ? 2 : 0) + (stores_aligned ? 1 : 0)];
    Gpu::Function found = known.load(std::memory_order_acquire);
    if (found == nullptr) {
      const Stub& stub = schedule_.launches[at].stub;
      found = function_of(gpu_, stub.source(loads_aligned, stores_aligned), stub.entry());
      known.store(found, std::memory_order_release);
    }
    return found;
  }

  const Gpu& gpu_;
  Schedule schedule_;
  bool writes_indices_;
  mutable std::vector<std::array<std::atomic<Gpu::Function>, 4>> functions_;
};

}  // namespace

const Compiler& compiler() {
  static const auto* const instance = new Compiler(driver_version() / 1000);
  return *instance;
}

std::int64_t compiled_kernels() { return compilations; }

std::unique_ptr<core::Program> make_program(const Gpu& gpu, Schedule schedule,
                                            bool writes_indices) {
  return std::make_unique<ScheduledProgram>(gpu, std::move(schedule), writes_indices);
}

}  // namespace transom::cuda
