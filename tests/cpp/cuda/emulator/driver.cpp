// A stand-in for libcuda with two small GPUs, whose memory is the host's. A module's image is the
// path of a shared library that the stand-in for NVRTC built.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <utility>

#include "block.hpp"
#include "state.hpp"

emulator::DriverState& emulator::driver_state() {
  static DriverState state;
  return state;
}

std::vector<emulator::Context*>& emulator::context_stack() {
  thread_local std::vector<Context*> stack;
  return stack;
}

namespace {

using emulator::Context;
using emulator::context_stack;
using emulator::driver_state;
using emulator::Graph;
using emulator::Stream;
using Object = decltype(Graph::objects)::value_type;

constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidContext = 201;

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  const Stream* stream;
};

Context* context_of(const Stream* stream) {
  if (stream != nullptr) return stream->context;
  return context_stack().empty() ? nullptr : context_stack().back();
}

/// Stricter than the driver: the stream's context must be current.
int note_work(const Stream* stream) {
  if (context_stack().empty() || context_of(stream) != context_of(nullptr)) return kInvalidContext;
  driver_state().work.push_back(context_of(stream));
  return 0;
}

template <class T>
int give(T* destination, T value) {
  *destination = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }
int cuGetErrorString(int /*status*/, const char** text) { return give(text, "emulated"); }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int index) { return give(device, index); }

int cuDeviceGetName(char* name, int size, int /*device*/) {
  return std::snprintf(name, size, "Emulated") > 0 ? 0 : kInvalidValue;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int kMultiprocessors = 16;
  constexpr int kMajor = 75;
  constexpr int kSharedBytes = 97;
  if (attribute == kSharedBytes) return give(value, int{emulator::kMostSharedBytes});
  // Few multiprocessors, so that small problems get the tiles of large ones.
  if (attribute == kMultiprocessors) return give(value, 2);
  const int architecture = driver_state().architectures.at(device);
  return give(value, attribute == kMajor ? architecture / 10 : architecture % 10);
}

int cuDevicePrimaryCtxRetain(Context** primary, int device) {
  return give(primary, &driver_state().primary.at(device));
}

int cuCtxGetCurrent(Context** context) { return give(context, context_of(nullptr)); }

int cuCtxGetDevice(int* device) {
  return context_stack().empty() ? kInvalidContext : give(device, context_of(nullptr)->device);
}

int cuCtxPushCurrent_v2(Context* pushed) {
  context_stack().push_back(pushed);
  return 0;
}

int cuCtxPopCurrent_v2(Context** popped) {
  *popped = context_stack().back();
  context_stack().pop_back();
  return 0;
}

int cuStreamGetCtx(const Stream* stream, Context** context) {
  return give(context, context_of(stream));
}

int cuStreamSynchronize(const Stream* stream) { return note_work(stream); }

int cuStreamIsCapturing(const Stream* stream, int* status) {
  return give(status, stream != nullptr && stream->capture != nullptr ? 1 : 0);
}

int cuStreamGetCaptureInfo_v2(const Stream* stream, int* status, void* /*id*/, Graph** graph, ...) {
  return cuStreamIsCapturing(stream, status) + give(graph, stream->capture);
}

int cuThreadExchangeStreamCaptureMode(int* /*mode*/) { return 0; }

int cuUserObjectCreate(Object** object, void* data, void (*destroy)(void*), ...) {
  return give(object, new Object(data, destroy));
}

int cuGraphRetainUserObject(Graph* graph, Object* object, ...) {
  graph->objects.push_back(std::move(*object));
  delete object;
  return 0;
}

int cuLibraryLoadData(void** library, const char* path, ...) {
  if (driver_state().is_out_of_memory) return kOutOfMemory;
  *library = dlopen(path, RTLD_NOW);
  unlink(path);
  return *library != nullptr ? 0 : kInvalidValue;
}

int cuLibraryUnload(void* library) { return dlclose(library); }

int cuLibraryGetKernel(void** kernel, void* library, const char* name) {
  *kernel = dlsym(library, name);
  return *kernel != nullptr ? 0 : kInvalidValue;
}

int cuKernelSetAttribute(int /*attribute*/, int /*value*/, void* /*kernel*/, int /*device*/) {
  return 0;
}

int cuKernelGetFunction(void** function, void* kernel) {
  return context_stack().empty() ? kInvalidContext : give(function, kernel);
}

int cuMemcpyHtoDAsync_v2(void* destination, const void* source, size_t bytes,
                         const Stream* stream) {
  std::memcpy(destination, source, bytes);
  return note_work(stream);
}

int cuLaunchKernelEx(const LaunchConfig* config, void* function, void** parameters,
                     void** /*extra*/) {
  if (config->grid[0] == 0 || config->block[0] > 1024 ||
      config->shared_bytes > emulator::kMostSharedBytes) {
    return kInvalidValue;
  }
  driver_state().last_kernel = function;
  emulator::launch(reinterpret_cast<emulator::Entry>(function), parameters, config->grid[0],
                   config->block[0], config->shared_bytes);
  return note_work(config->stream);
}
}
// NOLINTEND(readability-identifier-naming)
