// A library that is loaded at run time, and its functions by name.
#pragma once

#include <dlfcn.h>

#include <filesystem>

#include "core/check.hpp"

namespace transom::cuda {

/// A library that stays loaded until the process exits.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::filesystem::path& path, int flags = 0)
      : handle_(dlopen(path.c_str(), RTLD_LAZY | flags)) {}

  explicit operator bool() const { return handle_ != nullptr; }

  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr) {
      throw DeviceError(core::concat("transom: the installed CUDA libraries lack ", name,
                                     "; it needs CUDA 12 or later"));
    }
  }

  /// The folder of the library that defines `function`.
  template <class Function>
  static std::filesystem::path folder_of(Function* function) {
    Dl_info found{};
    if (dladdr(reinterpret_cast<void*>(function), &found) == 0) return {};
    return std::filesystem::path(found.dli_fname).parent_path();
  }

 private:
  void* handle_;
};

}  // namespace transom::cuda
