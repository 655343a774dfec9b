// The seam between the core and the devices. A back end is a list of kernels.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/image_batch.hpp"
#include "core/problem.hpp"
#include "transom/plan.hpp"

namespace transom::core {

/// A kernel set up for one problem. Immutable, so any number of threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;
  /// The buffers have been checked, and the result is not empty.
  virtual void run(const Buffers& buffers, const Context& context) const = 0;
  /// The tile sizes, in a few words.
  [[nodiscard]] virtual std::string describe() const { return {}; }
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
  /// The host memory that it owns and that grows with the problem, for the plan cache to count.
  [[nodiscard]] virtual std::size_t table_bytes() const { return 0; }
  /// Does now the slow work, such as compiling, that the first run would otherwise do.
  virtual void prepare() const {}
};

struct Verdict {
  enum class Fit { Declined, Capable, Preferred };

  Fit fit;
  std::string_view reason;  // A literal: why it declined, or why it is not preferred.

  static Verdict declined(std::string_view why) { return {Fit::Declined, why}; }
  static Verdict capable(std::string_view why) { return {Fit::Capable, why}; }
  static Verdict preferred() { return {Fit::Preferred, {}}; }
};

/// The first of `candidates` that `judge` finds preferred, or else the first capable, or the end.
template <class Candidates, class Judge>
auto best_fit(const Candidates& candidates, Judge judge) {
  auto capable = candidates.end();
  for (auto at = candidates.begin(); at != candidates.end(); ++at) {
    const Verdict::Fit fit = judge(*at).fit;
    if (fit == Verdict::Fit::Preferred) return at;
    if (fit == Verdict::Fit::Capable && capable == candidates.end()) capable = at;
  }
  return capable;
}

/// Both functions are pure, and see only problems whose result is not empty.
struct Kernel {
  std::string_view name;
  Verdict (*judge)(const Problem& problem);
  /// Variant 0 is the default. The others are tile sizes for tuning to try, and give the same
  /// bits. Returns null past the last.
  std::unique_ptr<Program> (*build)(const Problem& problem, int variant);
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// The first kernel that prefers a problem gets it, so the general ones come last.
  [[nodiscard]] virtual std::span<const Kernel> kernels() const = 0;

  virtual void preprocess(const ImageBatch& batch, const Context& context) const = 0;
  [[nodiscard]] virtual std::size_t preprocess_workspace_bytes(std::size_t images) const = 0;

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
