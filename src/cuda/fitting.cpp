// Runs a kernel that serves all sizes first, and one for a problem's own sizes once it repeats.
#include "cuda/fitting.hpp"

#include <atomic>
#include <mutex>

#include "core/background.hpp"
#include "core/float_mode.hpp"
#include "cuda/program.hpp"
#include "transom/error.hpp"

namespace transom::cuda {
namespace {

enum class Stage {
  Flexible,
  Fetched,  // The fitted kernels are compiled. A caller loads them, in its own context.
  Fitted,
};

ScheduledProgram program_of(const Gpu& gpu, const Planner& planner, const core::Problem& problem,
                            int variant) {
  const core::StandardFloatMode standard;
  return {gpu, planner.build(problem, gpu.hardware(), variant).value(), pass_of(problem)};
}

/// What a program shares with the background thread.
struct Fit {
  Fit(const Gpu& device, const Planner& chosen, core::Problem planned)
      : gpu(device), planner(chosen), problem(std::move(planned)) {}

  const ScheduledProgram& program() {
    if (const ScheduledProgram* known = published_.load(std::memory_order_acquire)) return *known;
    const std::lock_guard lock(mutex_);
    if (!program_) program_.emplace(program_of(gpu, planner, problem, 0));
    published_.store(&*program_, std::memory_order_release);
    return *program_;
  }

  void advance(Stage from, Stage to) { stage.compare_exchange_strong(from, to); }

  const Gpu& gpu;
  const Planner& planner;
  const core::Problem problem;
  std::atomic<Stage> stage = Stage::Flexible;

 private:
  std::mutex mutex_;
  std::optional<ScheduledProgram> program_;
  std::atomic<const ScheduledProgram*> published_ = nullptr;
};

class FittingProgram final : public core::Program {
 public:
  FittingProgram(const Gpu& gpu, const Planner& planner, const core::Problem& problem)
      : flexible_(program_of(gpu, planner, problem, kFlexible)),
        fit_(std::make_shared<Fit>(gpu, planner, problem)) {}

  void run(const Buffers& buffers, const Context& context) const override {
    if (fit_->stage == Stage::Fetched) load_fitted(buffers, context);
    // A graph keeps its kernels for good, so it waits for the best.
    if (fit_->stage == Stage::Fitted || fit_->gpu.is_capturing(context.stream)) {
      fit_->program().run(buffers, context);
      return expect_repeats();
    }
    flexible_.run(buffers, context);
    if (++runs_ == kRunsBeforeFitting) fetch_fitted_later(buffers, context);
  }

  void expect_repeats() const override {
    if (fit_->stage != Stage::Fitted) fit_->stage = Stage::Fitted;
  }

  void prepare() const override {
    fit_->program().prepare();
    expect_repeats();
  }

  void fetch_first_kernels() const override { flexible_.fetch({}, {}); }

  [[nodiscard]] std::string describe() const override { return fit_->program().describe(); }
  [[nodiscard]] std::size_t workspace_bytes() const override { return flexible_.workspace_bytes(); }

 private:
  void fetch_fitted_later(const Buffers& buffers, const Context& context) const {
    core::run_in_background([wanted = std::weak_ptr(fit_), buffers, context] {
      const std::shared_ptr<Fit> fit = wanted.lock();
      if (!fit) return;
      fit->program().fetch(buffers, context);
      fit->advance(Stage::Flexible, Stage::Fetched);
    });
  }

  void load_fitted(const Buffers& buffers, const Context& context) const {
    try {
      fit_->program().load(buffers, context);
      expect_repeats();
    } catch (const DeviceError&) {
      fit_->advance(Stage::Fetched, Stage::Flexible);  // Which gives the same bits.
    }
  }

  ScheduledProgram flexible_;
  std::shared_ptr<Fit> fit_;
  mutable std::atomic<std::int64_t> runs_ = 0;
};

}  // namespace

std::unique_ptr<core::Program> make_fitting_program(const Gpu& gpu, const Planner& planner,
                                                    const core::Problem& problem) {
  return std::make_unique<FittingProgram>(gpu, planner, problem);
}

}  // namespace transom::cuda
