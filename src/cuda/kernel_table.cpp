// A kernel's way from its source, through the disk cache or NVRTC, to the driver.
#include "cuda/kernel_table.hpp"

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
  void fetch(const Gpu& gpu, const std::string& source) {
    const std::lock_guard lock(mutex_);
    if (function_ == nullptr) fetch_image(gpu, source);
  }

  Gpu::Function load(const Gpu& gpu, const std::string& source, const std::string& entry) {
    const std::lock_guard lock(mutex_);
    while (function_ == nullptr) {
      fetch_image(gpu, source);
      try {
        function_ = gpu.load(image_, entry);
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
  void fetch_image(const Gpu& gpu, const std::string& source) {
    if (!failure_.empty()) throw DeviceError(failure_);
    if (!image_.empty()) return;
    const core::DiskCache& disk = core::DiskCache::standard();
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
LazyKernel& kernel_of(const Gpu& gpu, const std::string& source) {
  static auto* const kernels =
      new std::map<const Gpu*, std::unordered_map<std::string, LazyKernel>>;
  const std::lock_guard lock(core::fork_safe_mutex<LazyKernel>());
  return (*kernels)[&gpu][source];
}

}  // namespace

const Compiler& compiler() {
  static const auto* const instance = new Compiler(driver_version() / 1000);
  return *instance;
}

std::int64_t compiled_kernels() { return compilations; }

void fetch_kernel(const Gpu& gpu, const std::string& source) {
  kernel_of(gpu, source).fetch(gpu, source);
}

Gpu::Function load_kernel(const Gpu& gpu, const std::string& source, const std::string& entry) {
  return kernel_of(gpu, source).load(gpu, source, entry);
}

}  // namespace transom::cuda
