// The Metal back end plans, and leaves compiling and launching to a `Launcher`. The Python package
// has the only one, since only PyTorch can reach an `mps` tensor's buffer and stream.
#pragma once

#include <cstdint>

#include "core/backend.hpp"
#include "metal/planner.hpp"

namespace transom::metal {

/// A schedule, and what it was made from.
struct Job {
  std::uint64_t id;  // No other job of the process has it.
  const Planner& planner;
  core::Problem problem;
  Schedule schedule;
};

/// Both methods throw DeviceError if a kernel does not compile, or fails its trial.
class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual void prepare(const Job& job) const = 0;
  /// The buffers and the context are those that the launcher's own side gave to `Plan::run`.
  virtual void launch(const Job& job, const Buffers& buffers, const Context& context) const = 0;
};

/// It must live until exit.
void set_launcher(const Launcher& launcher);

const core::Backend& backend();

}  // namespace transom::metal
