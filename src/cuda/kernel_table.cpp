// A kernel's way from its source, through the disk cache or NVRTC, to the driver.
#include "cuda/kernel_table.hpp"

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/disk_cache.hpp"
#include "core/fork_safe_mutex.hpp"
#include "transom/error.hpp"

namespace transom::cuda {
namespace {

std::atomic<std::int64_t> compilations{0};

/// One kernel on one GPU. It is compiled at most once, even if that or its loading fails.
class LazyKernel {
 public:
  void fetch(const Gpu& gpu, const Stub& stub, Alignment alignment) {
    const std::lock_guard lock(mutex_);
    if (function_ == nullptr) fetch_image(gpu, stub, alignment);
  }

  Gpu::Function load(const Gpu& gpu, const Stub& stub, Alignment alignment) {
    const std::lock_guard lock(mutex_);
    while (function_ == nullptr) {
      fetch_image(gpu, stub, alignment);
      try {
        function_ = gpu.load(image_, stub.entry());
      } catch (const DeviceError&) {
        // An entry of the disk cache that the driver refuses is a miss like any other.
        if (was_compiled_) throw;
      }
      image_.clear();
      image_.shrink_to_fit();
    }
    return function_;
  }

 private:
  void fetch_image(const Gpu& gpu, const Stub& stub, Alignment alignment) {
    if (!failure_.empty()) throw DeviceError(failure_);
    if (!image_.empty()) return;
    const core::DiskCache& disk = core::DiskCache::standard();
    const std::string source = stub.source(alignment);
    const std::string key = compiler().key(source, gpu.hardware().architecture);
    if (!std::exchange(has_read_disk_, true)) image_ = disk.load(key).value_or("");
    if (!image_.empty()) return;
    try {
      image_ = compiler().compile(source, gpu.hardware().architecture);
    } catch (const DeviceError& error) {
      failure_ = error.what();
      throw;
    }
    was_compiled_ = true;
    ++compilations;
    disk.store(key, image_);
  }

  std::mutex mutex_;
  Gpu::Function function_ = nullptr;
  std::string image_;    // Kept until it loads, since a want of memory may pass.
  std::string failure_;  // Of the compilation.
  bool has_read_disk_ = false;
  bool was_compiled_ = false;
};

/// Different kernels compile in parallel. None is dropped, since a captured graph may launch it, so
/// the table grows with the distinct stubs that a process runs, but not with its calls or plans.
LazyKernel& kernel_of(const Gpu& gpu, const Stub& stub, Alignment alignment) {
  using Table = std::unordered_map<Stub, std::array<LazyKernel, Alignment::kKinds>, Stub::Hash>;
  static auto* const tables = new std::map<const Gpu*, Table>;
  const std::lock_guard lock(core::fork_safe_mutex<LazyKernel>());
  return (*tables)[&gpu][stub][alignment.kind()];
}

}  // namespace

const Compiler& compiler() {
  static const auto* const instance = new Compiler(driver_version() / 1000);
  return *instance;
}

std::int64_t compiled_kernels() { return compilations; }

void fetch_kernel(const Gpu& gpu, const Stub& stub, Alignment alignment) {
  kernel_of(gpu, stub, alignment).fetch(gpu, stub, alignment);
}

Gpu::Function load_kernel(const Gpu& gpu, const Stub& stub, Alignment alignment) {
  return kernel_of(gpu, stub, alignment).load(gpu, stub, alignment);
}

}  // namespace transom::cuda
