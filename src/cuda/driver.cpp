// Loads the CUDA driver, and wraps the calls that find GPUs and load, launch and time kernels.
#include "cuda/driver.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <tuple>
#include <vector>

#include "cuda/shared_library.hpp"

namespace transom::cuda {
namespace {

// The few declarations of the driver's stable C interface that are used, so that building needs no
// CUDA header.
using Status = int;
using Handle = void*;

constexpr int kMultiprocessorCount = 16;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr int kMostSharedBytesPerBlock = 97;
constexpr int kKernelsMostSharedBytes = 8;
constexpr int kRelaxedCapture = 2;
constexpr int kProgrammaticStreamSerialization = 6;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kNoDestructorSync = 1;
constexpr unsigned kMoveReference = 1;
/// The handles up to this one name a context's default streams: null, legacy and per-thread.
constexpr std::uintptr_t kLastDefaultStream = 2;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

template <class Signature>
class Call;

/// A driver function that throws when it fails.
template <class... Arguments>
class Call<Status(Arguments...)> {
 public:
  Call(const SharedLibrary& library, const char* name) : name_(name) {
    library.bind(unchecked, name);
    library.bind(describe_, "cuGetErrorString");
  }

  void operator()(Arguments... arguments) const {
    const Status status = unchecked(arguments...);
    if (status == 0) return;
    const char* text = nullptr;
    describe_(status, &text);
    throw DeviceError(core::concat("transom: ", name_, " failed with CUDA error ", status, ": ",
                                   text != nullptr ? text : "unknown"));
  }

  Status (*unchecked)(Arguments...) = nullptr;

 private:
  const char* name_;
  Status (*describe_)(Status, const char**) = nullptr;
};

SharedLibrary open_driver() {
  const SharedLibrary library("libcuda.so.1");
  if (!library) {
    throw DeviceError(
        "transom: no NVIDIA driver was found (libcuda.so.1); install one for CUDA 12 or later");
  }
  return library;
}

struct Driver {
  SharedLibrary library = open_driver();
  Call<Status(unsigned)> init{library, "cuInit"};
  Call<Status(int*)> version{library, "cuDriverGetVersion"};
  Call<Status(int*)> device_count{library, "cuDeviceGetCount"};
  Call<Status(int*, int)> device{library, "cuDeviceGet"};
  Call<Status(char*, int, int)> device_name{library, "cuDeviceGetName"};
  Call<Status(int*, int, int)> attribute{library, "cuDeviceGetAttribute"};
  Call<Status(Handle*, int)> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Call<Status(Handle*)> current_context{library, "cuCtxGetCurrent"};
  Call<Status(int*)> current_device{library, "cuCtxGetDevice"};
  Call<Status(Handle, Handle*)> stream_context{library, "cuStreamGetCtx"};
  Call<Status(Handle)> push_context{library, "cuCtxPushCurrent_v2"};
  Call<Status(Handle*)> pop_context{library, "cuCtxPopCurrent_v2"};
  Call<Status(Handle*, const void*, int*, void**, unsigned, int*, void**, unsigned)> load_code{
      library, "cuLibraryLoadData"};
  Call<Status(Handle)> unload_code{library, "cuLibraryUnload"};
  Call<Status(Handle*, Handle, const char*)> kernel{library, "cuLibraryGetKernel"};
  Call<Status(Handle*, Handle)> function{library, "cuKernelGetFunction"};
  Call<Status(int, int, Handle, int)> set_attribute{library, "cuKernelSetAttribute"};
  Call<Status(const LaunchConfig*, Handle, void**, void**)> launch{library, "cuLaunchKernelEx"};
  Call<Status(void*, const void*, std::size_t, Handle)> upload{library, "cuMemcpyHtoDAsync_v2"};
  Call<Status(Handle, int*)> is_capturing{library, "cuStreamIsCapturing"};
  Call<Status(int*)> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  Call<Status(Handle)> synchronize{library, "cuStreamSynchronize"};
  Call<Status(Handle, int*, std::uint64_t*, Handle*, const Handle**, std::size_t*)> capture_info{
      library, "cuStreamGetCaptureInfo_v2"};
  Call<Status(Handle*, void*, void (*)(void*), unsigned, unsigned)> create_object{
      library, "cuUserObjectCreate"};
  Call<Status(Handle, Handle, unsigned, unsigned)> give_to_graph{library,
                                                                 "cuGraphRetainUserObject"};
};

/// What only tuning needs.
struct Timing {
  SharedLibrary library = open_driver();
  Call<Status(Handle*, unsigned)> create_stream{library, "cuStreamCreate"};
  Call<Status(Handle)> destroy_stream{library, "cuStreamDestroy_v2"};
  Call<Status(Handle, int)> begin_capture{library, "cuStreamBeginCapture_v2"};
  Call<Status(Handle, Handle*)> end_capture{library, "cuStreamEndCapture"};
  Call<Status(Handle)> destroy_graph{library, "cuGraphDestroy"};
  Call<Status(Handle*, Handle, std::uint64_t)> instantiate{library, "cuGraphInstantiateWithFlags"};
  Call<Status(Handle)> destroy_executable{library, "cuGraphExecDestroy"};
  Call<Status(Handle, Handle)> replay{library, "cuGraphLaunch"};
  Call<Status(Handle*, unsigned)> create_event{library, "cuEventCreate"};
  Call<Status(Handle)> destroy_event{library, "cuEventDestroy_v2"};
  Call<Status(Handle, Handle)> record{library, "cuEventRecord"};
  Call<Status(float*, Handle, Handle)> elapsed{library, "cuEventElapsedTime"};
};

const Driver& driver() {
  static const Driver instance = [] {
    const Driver loaded;
    loaded.init(0);
    return loaded;
  }();
  return instance;
}

using Owned = std::unique_ptr<void, Status (*)(Handle)>;

template <class Create, class... Arguments>
Owned owned(const Call<Status(Handle)>& destroy, const Create& create, Arguments... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return {handle, destroy.unchecked};
}

/// Retained on first use, since that is what allocates a context's memory on the GPU.
Handle primary_context(int device) {
  static auto* const contexts = new std::vector<std::atomic<Handle>>(gpu_count());
  std::atomic<Handle>& slot = contexts->at(device);
  Handle context = slot.load(std::memory_order_acquire);
  if (context == nullptr) {
    driver().retain_context(&context, device);
    slot.store(context, std::memory_order_release);
  }
  return context;
}

/// Null if the current context will do.
Handle context_for(Handle stream, int device) {
  // A stream that cannot name its context, as a green one on some drivers, is still launched in it.
  if (Handle own = nullptr; reinterpret_cast<std::uintptr_t>(stream) > kLastDefaultStream &&
                            driver().stream_context.unchecked(stream, &own) == 0) {
    Handle current = nullptr;
    driver().current_context(&current);
    return own == current ? nullptr : own;
  }
  int current = 0;
  const bool is_on_device = driver().current_device.unchecked(&current) == 0 && current == device;
  return is_on_device ? nullptr : primary_context(device);
}

/// A copy that lasts as long as the graph that `stream` is capturing, and all that is made from it.
const char* copy_for_graph(const char* source, std::size_t bytes, Handle stream) {
  int status = 0;
  Handle graph = nullptr;
  driver().capture_info(stream, &status, nullptr, &graph, nullptr, nullptr);
  if (graph == nullptr) throw DeviceError("transom: the stream's capture has already failed");
  auto copy = std::make_unique<std::string>(source, bytes);
  Handle object = nullptr;
  driver().create_object(
      &object, copy.get(), [](void* text) { delete static_cast<std::string*>(text); }, 1,
      kNoDestructorSync);
  const std::string* const kept = copy.release();
  driver().give_to_graph(graph, object, 1, kMoveReference);
  return kept->data();
}

}  // namespace

int driver_version() {
  int version = 0;
  driver().version(&version);
  return version;
}

int gpu_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

class Gpu::Scope {
 public:
  Scope(const Gpu& gpu, Stream stream) : pushed_(context_for(stream, gpu.device_)) {
    if (pushed_ != nullptr) driver().push_context(pushed_);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {  // NOLINT(bugprone-exception-escape): the constructor has loaded the driver.
    if (pushed_ != nullptr) driver().pop_context.unchecked(&pushed_);
  }

 private:
  Handle pushed_;
};

Gpu::Gpu(int index) {
  driver().device(&device_, index);
  const auto attribute = [&](int which) {
    int value = 0;
    driver().attribute(&value, which, device_);
    return value;
  };
  hardware_ = {attribute(kComputeCapabilityMajor) * 10 + attribute(kComputeCapabilityMinor),
               attribute(kMultiprocessorCount), attribute(kMostSharedBytesPerBlock)};
  std::array<char, 256> text{};
  driver().device_name(text.data(), static_cast<int>(text.size()) - 1, device_);
  name_ = text.data();
  // Drivers before 12.3 cannot capture such launches in a graph.
  overlaps_launches_ = hardware_.architecture >= 90 && driver_version() >= 12030;
}

const Gpu& Gpu::at(int index) {
  static const std::vector<Gpu>* const gpus = [] {
    auto found = std::make_unique<std::vector<Gpu>>();
    for (int at = 0; at < gpu_count(); ++at) found->emplace_back(at);
    return found.release();
  }();
  if (index >= std::ssize(*gpus)) {
    throw DeviceError(
        core::concat("transom: there is no cuda:", index, " among ", gpus->size(), " GPUs"));
  }
  return (*gpus)[index];
}

Gpu::Function Gpu::load(const std::string& image, const std::string& entry) const {
  const Scope scope(*this, nullptr);
  // Loading must not break a capture that is under way, on this thread or another.
  int mode = kRelaxedCapture;
  driver().exchange_capture_mode(&mode);
  const std::unique_ptr<int, Status (*)(int*)> restore(&mode,
                                                       driver().exchange_capture_mode.unchecked);
  Owned code = owned(driver().unload_code, driver().load_code, image.c_str(), nullptr, nullptr, 0U,
                     nullptr, nullptr, 0U);
  Function kernel = nullptr;
  driver().kernel(&kernel, code.get(), entry.c_str());
  // The driver would otherwise refuse a bad image only at its first launch.
  Handle in_this_context = nullptr;
  driver().function(&in_this_context, kernel);
  driver().set_attribute(kKernelsMostSharedBytes, hardware_.most_shared_bytes, kernel, device_);
  std::ignore = code.release();
  return kernel;
}

void Gpu::launch(Function function, const Grid& grid, void** parameters, Stream stream) const {
  // Lets the kernel start before the previous one ends; see wait_for_earlier_kernels().
  static constexpr LaunchAttribute kOverlap{kProgrammaticStreamSerialization, {1}};
  const LaunchConfig config{{grid.blocks, 1, 1}, {grid.threads, 1, 1},
                            grid.shared_bytes,   stream,
                            &kOverlap,           overlaps_launches_ ? 1U : 0U};
  const Scope scope(*this, stream);
  driver().launch(&config, function, parameters, nullptr);
}

void Gpu::upload(void* destination, const void* source, std::size_t bytes, Stream stream) const {
  // The driver takes copies of up to 64 KB at once; larger ones from pageable memory may wait.
  constexpr std::size_t kPiece = std::size_t{64} << 10U;
  const auto* from = static_cast<const char*>(source);
  const Scope scope(*this, stream);
  // A graph reads the host's bytes at each replay, so those must last.
  if (is_capturing(stream)) from = copy_for_graph(from, bytes, stream);
  for (std::size_t done = 0; done < bytes; done += kPiece) {
    driver().upload(static_cast<char*>(destination) + done, from + done,
                    std::min(kPiece, bytes - done), stream);
  }
}

void Gpu::synchronize(Stream stream) const {
  const Scope scope(*this, stream);
  driver().synchronize(stream);
}

bool Gpu::is_capturing(Stream stream) const {
  const Scope scope(*this, stream);
  int status = 0;
  return driver().is_capturing.unchecked(stream, &status) != 0 || status != 0;
}

double Gpu::seconds_of(const std::function<void(Stream)>& enqueue, Stream after) const {
  constexpr int kReplays = 4;
  static const Timing api;
  const Scope scope(*this, after);
  driver().synchronize(after);
  const Owned stream = owned(api.destroy_stream, api.create_stream, kNonBlockingStream);

  // As a graph, so that the host's cost per launch does not hide the kernels'.
  api.begin_capture(stream.get(), kRelaxedCapture);
  enqueue(stream.get());
  const Owned graph =
      owned(api.destroy_graph, [&](Handle* made) { api.end_capture(stream.get(), made); });
  const Owned executable = owned(api.destroy_executable, api.instantiate, graph.get(), 0U);

  const Owned start = owned(api.destroy_event, api.create_event, 0U);
  const Owned stop = owned(api.destroy_event, api.create_event, 0U);
  float best = std::numeric_limits<float>::infinity();
  for (int replay = 0; replay < kReplays; ++replay) {
    api.record(start.get(), stream.get());
    api.replay(executable.get(), stream.get());
    api.record(stop.get(), stream.get());
    driver().synchronize(stream.get());
    float milliseconds = 0;
    api.elapsed(&milliseconds, start.get(), stop.get());
    best = std::min(best, milliseconds);
  }
  return best * 1e-3;
}

}  // namespace transom::cuda
