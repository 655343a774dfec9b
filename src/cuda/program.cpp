// A schedule as a core::Program, and the process's table of compiled kernels.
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

/// One kernel on one GPU. It is compiled at most once, even if that or its loading fails.
class LazyKernel {
 public:
  Gpu::Function function(const Gpu& gpu, const std::string& source, const std::string& entry) {
    const std::lock_guard lock(mutex_);
    if (function_ != nullptr) return function_;
    if (!failure_.empty()) throw DeviceError(failure_);
    if (image_.empty()) {
      const core::DiskCache& disk = core::DiskCache::standard();
      const std::string key = compiler().key(source, gpu.hardware().architecture);
      try {
        if (const auto cached = disk.load(key)) return function_ = gpu.load(*cached, entry);
      } catch (const DeviceError&) {
        // An entry that the driver refuses is a miss like any other.
      }
      compile(source, gpu.hardware().architecture);
      disk.store(key, image_);
    }
    function_ = gpu.load(image_, entry);
    image_.clear();
    image_.shrink_to_fit();
    return function_;
  }

 private:
  void compile(const std::string& source, int architecture) {
    try {
      image_ = compiler().compile(source, architecture);
      ++compilations;
    } catch (const DeviceError& error) {
      failure_ = error.what();
      throw;
    }
  }

  std::mutex mutex_;
  Gpu::Function function_ = nullptr;
  std::string image_;    // Kept until it loads, since a want of memory may pass.
  std::string failure_;  // Of the compilation.
};

/// Different kernels compile in parallel. None is dropped, since a captured graph may launch it, so
/// the map grows with the distinct stubs that a process runs, but not with its calls or plans.
Gpu::Function function_of(const Gpu& gpu, const std::string& source, const std::string& entry) {
  static auto* const kernels = new std::map<std::pair<const Gpu*, std::string>, LazyKernel>;
  LazyKernel& kernel = [&]() -> LazyKernel& {
    const std::lock_guard lock(core::fork_safe_mutex<LazyKernel>());
    return (*kernels)[{&gpu, source}];
  }();
  return kernel.function(gpu, source, entry);
}

template <class... Addresses>
bool aligned(Addresses... addresses) {
  return (reinterpret_cast<std::uintptr_t>(addresses) | ...) % 16 == 0;
}

Pointers pointers_of(const Launch& launch, const Buffers& buffers, const Context& context) {
  Pointers pointers{static_cast<const char*>(buffers.source) + launch.source_offset,
                    static_cast<char*>(buffers.result) + launch.result_offset,
                    static_cast<char*>(buffers.indices) + launch.indices_offset,
                    buffers.weight,
                    buffers.bias,
                    context.workspace};
  auto* const workspace = static_cast<char*>(context.workspace);
  if (launch.source_in_workspace) pointers.source = workspace + *launch.source_in_workspace;
  if (launch.result_in_workspace) pointers.result = workspace + *launch.result_in_workspace;
  return pointers;
}

class ScheduledProgram final : public core::Program {
 public:
  ScheduledProgram(const Gpu& gpu, Schedule schedule, bool writes_indices)
      : gpu_(gpu),
        schedule_(std::move(schedule)),
        writes_indices_(writes_indices),
        functions_(schedule_.launches.size()) {}

  void run(const Buffers& buffers, const Context& context) const override {
    // Every kernel is loaded before the first one runs, so that a failure writes nothing.
    for (std::size_t at = 1; at < functions_.size(); ++at) {
      function(at, pointers_of(schedule_.launches[at], buffers, context));
    }
    if (const std::vector<std::byte>& bytes = schedule_.upload; !bytes.empty()) {
      gpu_.upload(context.workspace, bytes.data(), bytes.size(), context.stream);
    }
    for (std::size_t at = 0; at < functions_.size(); ++at) {
      const Launch& launch = schedule_.launches[at];
      Pointers pointers = pointers_of(launch, buffers, context);
      std::array<void*, 2> parameters{&pointers, const_cast<std::byte*>(launch.arguments.data())};
      gpu_.launch(function(at, pointers), launch.grid, parameters.data(), context.stream);
    }
  }

  void prepare() const override {
    for (std::size_t at = 0; at < functions_.size(); ++at) function(at, Pointers{});
  }

  [[nodiscard]] std::string describe() const override { return schedule_.label; }
  [[nodiscard]] std::size_t workspace_bytes() const override { return schedule_.workspace_bytes; }

 private:
  Gpu::Function function(std::size_t at, const Pointers& pointers) const {
    const bool loads_aligned =
        aligned(pointers.source, pointers.weight, writes_indices_ ? nullptr : pointers.indices);
    const bool stores_aligned =
        aligned(pointers.result, writes_indices_ ? pointers.indices : nullptr);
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
