// The CUDA driver, loaded on first use. Everything here throws DeviceError on failure.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "cuda/hardware.hpp"

namespace transom::cuda {

/// As 13000 for CUDA 13.0.
int driver_version();
int gpu_count();

struct Grid {
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
};

/// Works in the context of the stream that it is given. That of a default stream is the thread's
/// current context if it is on this GPU, and otherwise the GPU's primary one. The thread's current
/// context is left as it was.
class Gpu {
 public:
  using Function = void*;
  using Stream = void*;

  static const Gpu& at(int index);

  [[nodiscard]] const Hardware& hardware() const { return hardware_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// The function serves every context. It is never unloaded, since a captured graph may launch it.
  [[nodiscard]] Function load(const std::string& image, const std::string& entry) const;
  void launch(Function function, const Grid& grid, void** parameters, Stream stream) const;
  /// Returns without waiting for the stream; `source` may then be freed.
  void upload(void* destination, const void* source, std::size_t bytes, Stream stream) const;
  void synchronize(Stream stream) const;
  [[nodiscard]] bool is_capturing(Stream stream) const;
  /// The device time of the work that `enqueue` adds to the stream that it is given, which follows
  /// everything already in `after`. Waits for it.
  [[nodiscard]] double seconds_of(const std::function<void(Stream)>& enqueue, Stream after) const;

  explicit Gpu(int index);

 private:
  class Scope;

  int device_ = 0;
  Hardware hardware_;
  std::string name_;
  bool overlaps_launches_ = false;
};

}  // namespace transom::cuda
