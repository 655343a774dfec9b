// Runs a schedule: compiles its stubs on first use, or takes them from the caches, and launches.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "core/kernel.hpp"
#include "cuda/schedule.hpp"

namespace transom::cuda {

class ScheduledProgram final : public core::Program {
 public:
  ScheduledProgram(const Gpu& gpu, Schedule schedule, core::Pass pass);

  void run(const Buffers& buffers, const Context& context) const override;
  void prepare() const override { load({}, {}); }
  [[nodiscard]] std::string describe() const override { return schedule_.label; }
  [[nodiscard]] std::size_t workspace_bytes() const override { return schedule_.workspace_bytes; }

  /// These get the kernels for a run ready, as fetch_kernel() and load_kernel() do. They look only
  /// at the alignment of the addresses.
  void fetch(const Buffers& buffers, const Context& context) const;
  void load(const Buffers& buffers, const Context& context) const;

 private:
  [[nodiscard]] Gpu::Function function(std::size_t at, Alignment alignment) const;

  const Gpu& gpu_;
  Schedule schedule_;
  core::Pass pass_;
  mutable std::vector<std::array<std::atomic<Gpu::Function>, Alignment::kKinds>> functions_;
};

}  // namespace transom::cuda
