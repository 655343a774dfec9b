// The Metal back end as the core sees it: its planners as kernels, whose programs call the
// launcher.
#include "metal/backend.hpp"

#include <atomic>
#include <utility>

#include "core/check.hpp"
#include "core/rewrite.hpp"

namespace transom::metal {
namespace {

std::atomic<const Launcher*> the_launcher = nullptr;
std::atomic<std::uint64_t> jobs = 0;

const Launcher& launcher() {
  if (const Launcher* known = the_launcher) return *known;
  throw DeviceError("transom: Metal runs only PyTorch's mps tensors, from Python");
}

/// Global pooling of a small plane is one pass over one row. A large plane's rows make more teams.
core::Problem simplified(const core::Problem& problem) {
  const auto* window = std::get_if<core::WindowProblem>(&problem);
  if (window == nullptr || window->window_taps() > 1 << 16) return problem;
  return core::with_global_axes_joined(*window);
}

class MetalProgram final : public core::Program {
 public:
  MetalProgram(const Planner& planner, const core::Problem& problem)
      : job_{++jobs, planner, problem, planner.build(problem, 0)} {}

  void run(const Buffers& buffers, const Context& context) const override {
    launcher().launch(job_, buffers, context);
  }
  void prepare() const override { launcher().prepare(job_); }

  [[nodiscard]] std::string describe() const override {
    std::string text;
    for (const Launch& launch : job_.schedule.launches) {
      core::append(text, text.empty() ? "" : ", then ", launch.threads(), " threads");
    }
    return text;
  }
  [[nodiscard]] std::size_t workspace_bytes() const override {
    return job_.schedule.workspace_bytes;
  }
  [[nodiscard]] std::size_t table_bytes() const override {
    constexpr std::size_t kLaunchBytes = 2048;
    return job_.schedule.table.capacity() * sizeof(std::int32_t) +
           job_.schedule.launches.size() * kLaunchBytes;
  }

 private:
  Job job_;
};

template <std::size_t kAt>
core::Kernel kernel_at() {
  const Planner& planner = planners()[kAt];
  return {planner.name, planner.is_for, planner.reductions,
          [](const core::Problem& problem) {
            return planners()[kAt].estimate_taken(simplified(problem));
          },
          [](const core::Problem& problem, int variant) -> std::unique_ptr<core::Program> {
            if (variant > 0) return nullptr;
            return std::make_unique<MetalProgram>(planners()[kAt], simplified(problem));
          }};
}

template <std::size_t... kAt>
auto all_kernels(std::index_sequence<kAt...> /*places*/) {
  return std::array{kernel_at<kAt>()...};
}

class MetalBackend final : public core::Backend {
 public:
  [[nodiscard]] std::span<const core::Kernel> kernels() const override {
    constexpr std::size_t kCount = std::tuple_size_v<std::remove_cvref_t<decltype(planners())>>;
    static const auto list = all_kernels(std::make_index_sequence<kCount>());
    return list;
  }

  // Its planners go by rules, and have nothing to tune.
  [[nodiscard]] core::CostTable& cost_table() const override {
    static core::CostTable none;
    return none;
  }
  [[nodiscard]] std::string identity(Device /*device*/) const override { return "Metal"; }
  [[nodiscard]] bool can_time(Device /*device*/, const Context& /*context*/) const override {
    return false;
  }
  [[nodiscard]] double seconds_per_run(Device /*device*/, const core::Program& /*program*/,
                                       const Buffers& /*buffers*/,
                                       const Context& /*context*/) const override {
    throw DeviceError("transom: Metal's kernels are not timed");
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> facts() const override {
    return {};
  }
};

}  // namespace

void set_launcher(const Launcher& launcher) { the_launcher = &launcher; }

const core::Backend& backend() {
  static const auto* const instance = new MetalBackend;
  return *instance;
}

}  // namespace transom::metal
