// The process's compiled kernels, found by their stubs. Each is compiled at most once.
#pragma once

#include <cstdint>

#include "cuda/compiler.hpp"
#include "cuda/driver.hpp"
#include "cuda/stub.hpp"

namespace transom::cuda {

/// The NVRTC that suits the installed driver.
const Compiler& compiler();
std::int64_t compiled_kernels();

/// Takes the kernel from the disk cache, or compiles it. It leaves the GPU and its contexts alone.
void fetch_kernel(const Gpu& gpu, const Stub& stub, Alignment alignment);

/// The same, and loads it.
Gpu::Function load_kernel(const Gpu& gpu, const Stub& stub, Alignment alignment);

}  // namespace transom::cuda
