// The CUDA back end as the core sees it: its planners as kernels, its timer, and facts about GPUs.
#include "cuda/backend.hpp"

#include <utility>

#include "core/check.hpp"
#include "cuda/costs.hpp"
#include "cuda/fitting.hpp"
#include "cuda/kernel_table.hpp"
#include "cuda/program.hpp"

namespace transom::cuda {
namespace {

const Gpu& gpu_of(const core::Problem& problem) { return Gpu::at(device_of(problem).index); }

/// A planner, bound to the GPU that each problem names.
template <std::size_t kAt>
core::Kernel kernel_at() {
  const Planner& planner = planners()[kAt];
  return {planner.name, planner.is_for, planner.reductions,
          [](const core::Problem& problem) {
            return planners()[kAt].estimate_taken(problem, gpu_of(problem).hardware());
          },
          [](const core::Problem& problem, int variant) -> std::unique_ptr<core::Program> {
            const Gpu& gpu = gpu_of(problem);
            if (variant == 0 && std::holds_alternative<core::WindowProblem>(problem)) {
              return make_fitting_program(gpu, planners()[kAt], problem);
            }
            auto schedule = planners()[kAt].build(problem, gpu.hardware(), variant);
            if (!schedule) return nullptr;
            return std::make_unique<ScheduledProgram>(gpu, std::move(*schedule), pass_of(problem));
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
    constexpr std::size_t kCount = std::tuple_size_v<std::remove_cvref_t<decltype(planners())>>;
    static const auto list = all_kernels(std::make_index_sequence<kCount>());
    return list;
  }

  [[nodiscard]] core::CostTable& cost_table() const override { return costs(); }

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
