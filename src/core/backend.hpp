// The seam between the core and the devices. A back end is a list of kernels.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/cost_table.hpp"
#include "core/kernel.hpp"

namespace transom::core {

class Backend {
 public:
  virtual ~Backend() = default;

  /// For every kind of problem. Of equal estimates the first wins, so the general kernels come
  /// last.
  [[nodiscard]] virtual std::span<const Kernel> kernels() const = 0;

  /// The constants behind their estimates.
  [[nodiscard]] virtual CostTable& cost_table() const = 0;

  /// What tuning results are valid for, such as the processor's model.
  [[nodiscard]] virtual std::string identity(Device device) const = 0;
  /// False while timing would disturb the caller, as during graph capture.
  [[nodiscard]] virtual bool can_time(Device device, const Context& context) const = 0;
  [[nodiscard]] virtual double seconds_per_run(Device device, const Program& program,
                                               const Buffers& buffers,
                                               const Context& context) const = 0;

  /// Labelled facts for `transom info`, or why the back end is unavailable. Never throws.
  [[nodiscard]] virtual std::vector<std::pair<std::string, std::string>> facts() const = 0;
  [[nodiscard]] virtual std::int64_t compiled_kernels() const { return 0; }
};

/// Defined outside the core, in backends.cpp.
const Backend& backend_for(DeviceType type);
std::span<const Backend* const> all_backends();

}  // namespace transom::core
