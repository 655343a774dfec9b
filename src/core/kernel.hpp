// A kernel as the core sees it: a name, the problems that it takes, an estimate and a builder.
// `choose` picks one from a back end's list.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/estimate.hpp"
#include "core/problem.hpp"
#include "transom/plan.hpp"

namespace transom::core {

/// A kernel set up for one problem. Any number of threads may run it at once.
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
  /// Says that it will run often, so that its first run may take long to make the others fast.
  virtual void expect_repeats() const {}
  /// The same, and does that slow work, such as compiling, now.
  virtual void prepare() const {}
  /// Compiles what its first run needs, and leaves the device alone, so that any thread may.
  virtual void fetch_first_kernels() const {}
};

class ReductionSet {
 public:
  constexpr ReductionSet(std::initializer_list<Reduction> reductions) noexcept {
    for (const Reduction reduction : reductions) bits_ |= bit_of(reduction);
  }

  /// For a general kernel, which follows the rules in reduction.hpp.
  static constexpr ReductionSet all() noexcept {
    ReductionSet set{};
    set.bits_ = ~0U;
    return set;
  }

  [[nodiscard]] constexpr bool contains(Reduction reduction) const {
    return (bits_ & bit_of(reduction)) != 0;
  }

 private:
  static constexpr unsigned bit_of(Reduction reduction) {
    return 1U << static_cast<unsigned>(reduction);
  }

  unsigned bits_ = 0;
};

/// A kernel for one kind of problem. It is made of two pure functions, which see only problems
/// that it takes and whose result is not empty:
///
///     Estimate estimate(const Kind&, const Machine&...);
///     Built build(const Kind&, const Machine&..., int variant);
///
/// Variant 0 is the default. The others are tile sizes for tuning to try, and give the same bits.
/// Past the last, `build` returns nothing. `Machine` is for a back end that plans for a described
/// device, so that it can be tested without one.
template <class Built, class... Machine>
struct BasicKernel {
  std::string_view name;  // Unique among the back end's kernels for its kind.
  bool (*is_for)(const Problem&);
  ReductionSet reductions;
  Estimate (*estimate_taken)(const Problem&, const Machine&...);
  Built (*build)(const Problem&, const Machine&..., int variant);

  template <auto kEstimate, auto kBuild>
  static constexpr BasicKernel for_windows(std::string_view name,
                                           ReductionSet reductions) noexcept {
    return of<WindowProblem, kEstimate, kBuild>(name, reductions);
  }

  template <class Kind, auto kEstimate, auto kBuild>
  requires(!std::is_same_v<Kind, WindowProblem>) static constexpr BasicKernel
      for_kind(std::string_view name) noexcept {
    return of<Kind, kEstimate, kBuild>(name, {});
  }

  /// For any problem whose result is not empty.
  [[nodiscard]] Estimate estimate(const Problem& problem, const Machine&... machine) const {
    if (!is_for(problem)) return Estimate::declined("it runs another kind of problem");
    const auto* window = std::get_if<WindowProblem>(&problem);
    if (window != nullptr && !reductions.contains(window->reduction)) {
      return Estimate::declined("it does not fold windows in this way");
    }
    return estimate_taken(problem, machine...);
  }

 private:
  template <class Kind, auto kEstimate, auto kBuild>
  static constexpr BasicKernel of(std::string_view name, ReductionSet reductions) noexcept {
    return {name, [](const Problem& problem) { return std::holds_alternative<Kind>(problem); },
            reductions,
            [](const Problem& problem, const Machine&... machine) -> Estimate {
              return kEstimate(std::get<Kind>(problem), machine...);
            },
            [](const Problem& problem, const Machine&... machine, int variant) -> Built {
              return kBuild(std::get<Kind>(problem), machine..., variant);
            }};
  }
};

using Kernel = BasicKernel<std::unique_ptr<Program>>;

/// The first of the kernels with the least estimate, or null if all decline. A kernel that rewrites
/// its problem calls this too, for the new problem.
template <class Built, class... Machine>
const BasicKernel<Built, Machine...>* choose(
    std::span<const BasicKernel<Built, Machine...>> kernels, const Problem& problem,
    const Machine&... machine) {
  const BasicKernel<Built, Machine...>* best = nullptr;
  Estimate least;
  for (const auto& kernel : kernels) {
    const Estimate estimate = kernel.estimate(problem, machine...);
    if (estimate < least) {
      best = &kernel;
      least = estimate;
    }
    if (least.grade == Estimate::Grade::Suited) break;
  }
  return best;
}

}  // namespace transom::core
