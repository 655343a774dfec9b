// The list of the CPU's kernels, and how this device is described and timed.
#include "cpu/backend.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <thread>

#include "core/check.hpp"
#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/simd_target.hpp"

namespace transom::cpu {
namespace {

class CpuBackend final : public core::Backend {
 public:
  [[nodiscard]] std::span<const core::Kernel> kernels() const override {
    static const std::array kKernels{
        copy_kernel(),       repack_kernel(),          stencil_kernel(),     pixelwise_kernel(),
        max_gather_kernel(), windowwise_kernel(),      signal_pool_kernel(), lookup_kernel(),
        rowwise_kernel(),    signal_kernel(),          resample_kernel(),    separable_kernel(),
        nearest_kernel(),    scatter_kernel(),         columnwise_kernel(),  linear_kernel(),
        general_kernel(),    general_product_kernel(), preprocess_kernel(),  logit_tiles_kernel()};
    return kKernels;
  }

  [[nodiscard]] core::CostTable& cost_table() const override { return costs(); }

  [[nodiscard]] std::string identity(Device /*device*/) const override {
    return core::concat("cpu ", simd::name_of(simd::active_target()), ' ',
                        std::thread::hardware_concurrency());
  }
  [[nodiscard]] bool can_time(Device /*device*/, const Context& /*context*/) const override {
    return true;
  }

  [[nodiscard]] double seconds_per_run(Device /*device*/, const core::Program& program,
                                       const Buffers& buffers,
                                       const Context& context) const override {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(5);
    auto best = Clock::duration::max();
    for (int run = 0; run < 2 || Clock::now() < deadline; ++run) {
      const auto start = Clock::now();
      program.run(buffers, context);
      best = std::min(best, Clock::now() - start);
    }
    return std::chrono::duration<double>(best).count();
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> facts() const override {
    std::string active;
    try {
      active = simd::name_of(simd::active_target());
    } catch (const ArgumentError& error) {
      active = error.what();
    }
    std::string runnable;
    for (const simd::Target target : simd::runnable_targets()) {
      runnable += core::concat(runnable.empty() ? "" : " ", simd::name_of(target));
    }
    return {{"SIMD target", active},
            {"SIMD targets", runnable},
            {"threads", std::to_string(num_threads())}};
  }
};

}  // namespace

const core::Backend& backend() {
  static const CpuBackend kBackend;
  return kBackend;
}

}  // namespace transom::cpu
