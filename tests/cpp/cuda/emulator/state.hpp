// What tests can see and set of the stand-ins for the driver and NVRTC.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

namespace emulator {

struct Context {
  int device = 0;
};

struct Graph {
  std::vector<std::unique_ptr<void, void (*)(void*)>> objects;
};

struct Stream {
  Context* context = nullptr;
  Graph* capture = nullptr;
};

struct DriverState {
  /// Read once by the library. The stand-in for NVRTC knows only 90.
  std::array<int, 2> architectures{90, 70};
  std::array<Context, 2> primary{{{0}, {1}}};
  /// The context of each launch, upload and wait.
  std::vector<const Context*> work;
  const void* last_kernel = nullptr;
  bool is_out_of_memory = false;
};

struct CompilerState {
  std::atomic<int> attempts = 0;
  int failing_attempt = 0;
};

DriverState& driver_state();
CompilerState& compiler_state();
/// The calling thread's; the last is current.
std::vector<Context*>& context_stack();

}  // namespace emulator
