#include "cuda/backend.hpp"

#include <utility>

#include "core/check.hpp"
#include "cuda/planner.hpp"
#include "cuda/program.hpp"

namespace transom::cuda {
namespace {

template <std::size_t kAt>
core::Kernel kernel_at() {
  return {kPlanners[kAt]->name,
          [](const core::Problem& problem) {
            return verdict_of(*kPlanners[kAt], problem, Gpu::at(problem.device.index).hardware());
          },
          [](const core::Problem& problem, int variant) -> std::unique_ptr<core::Program> {
            const Gpu& gpu = Gpu::at(problem.device.index);
            auto schedule = schedule_of(*kPlanners[kAt], problem, gpu.hardware(), variant);
            if (!schedule) return nullptr;
            return make_program(gpu, std::move(*schedule), problem.pass == core::Pass::Forward);
          }};
}

template <std::size_t... kAt>
auto all_kernels(std::index_sequence<kAt...> /*places*/) {
  return std::array{kernel_at<kAt>()...};
}

/// The message without the library's name, from the space that follows it.
std::string reason_of(const DeviceError& error) {
  const std::string message = error.what();
  return message.substr(message.find(':') + 1);
}

/// Why no kernel can be compiled for the GPU; empty if they can.
std::string why_unusable(const Gpu& gpu) {
  try {
    compiler().check_supports(gpu.hardware().architecture);
    return {};
  } catch (const DeviceError& error) {
    return reason_of(error);
  }
}

class CudaBackend final : public core::Backend {
 public:
  [[nodiscard]] std::span<const core::Kernel> kernels() const override {
    static const auto list = all_kernels(std::make_index_sequence<kPlanners.size()>());
    return list;
  }

  void preprocess(const core::ImageBatch& batch, const Context& context) const override {
    const Gpu& gpu = Gpu::at(batch.output.spec.device.index);
    auto [schedule, images] = schedule_of(batch, gpu.hardware());
    gpu.upload(context.workspace, images.data(), preprocess_workspace_bytes(images.size()),
               context.stream);
    make_program(gpu, std::move(schedule), false)->run({nullptr, batch.output.data}, context);
  }

  [[nodiscard]] std::size_t preprocess_workspace_bytes(std::size_t images) const override {
    return images * sizeof(PixelSource);
  }

  [[nodiscard]] std::string identity(Device device) const override {
    return Gpu::at(device.index).name();
  }

  [[nodiscard]] bool can_time(Device device, const Context& context) const override {
    return !Gpu::at(device.index).is_capturing(context.stream);
  }

  [[nodiscard]] double seconds_per_run(Device device, const core::Program& program,
                                       const Buffers& buffers,
                                       const Context& context) const override {
    constexpr int kRuns = 8;
    program.run(buffers, context);  // Compiles it.
    const auto enqueue = [&](Gpu::Stream stream) {
      Context timed = context;
      timed.stream = stream;
      for (int run = 0; run < kRuns; ++run) program.run(buffers, timed);
    };
    return Gpu::at(device.index).seconds_of(enqueue, context.stream) / kRuns;
  }

  /// "CUDA" is "available" if some GPU is usable, or else "unavailable: " and the reason.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> facts() const override {
    std::vector<std::pair<std::string, std::string>> found{{"CUDA", "available"}};
    try {
      bool any_usable = false;
      std::string fault;
      for (int index = 0; index == 0 || index < gpu_count(); ++index) {
        const Gpu& gpu = Gpu::at(index);
        fault = why_unusable(gpu);
        any_usable |= fault.empty();
        found.emplace_back(index == 0 ? "GPU" : core::concat("GPU ", index),
                           core::concat(gpu.name(), " (sm_", gpu.hardware().architecture, ")",
                                        fault.empty() ? "" : ", unusable:", fault));
      }
      if (!any_usable) found.front().second = "unavailable:" + fault;
      found.emplace_back("driver", core::concat("CUDA ", driver_version() / 1000, ".",
                                                driver_version() % 1000 / 10));
      found.emplace_back("NVRTC", compiler().version());
    } catch (const DeviceError& error) {
      found.front().second = "unavailable:" + reason_of(error);
    }
    return found;
  }

  [[nodiscard]] std::int64_t compiled_kernels() const override { return cuda::compiled_kernels(); }
};

}  // namespace

const core::Backend& backend() {
  static const auto* const instance = new CudaBackend;
  return *instance;
}

}  // namespace transom::cuda
