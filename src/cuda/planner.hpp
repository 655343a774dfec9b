// The CUDA kernels' planners. They are pure functions, so they run and are tested without a GPU.
#pragma once

#include <array>
#include <optional>

#include "core/kernel.hpp"
#include "cuda/hardware.hpp"
#include "cuda/schedule.hpp"

namespace transom::cuda {

using Planner = core::BasicKernel<std::optional<Schedule>, Hardware>;

/// A variant that every window planner has. It gives the bits of the others and has at least their
/// workspace, but is quick to plan, and its stubs take few values as the sizes change.
inline constexpr int kFlexible = -1;

extern const Planner kDenseInput;
extern const Planner kColumnLinear;
extern const Planner kTensorLinear;
extern const Planner kDotLinear;
extern const Planner kCopy;
extern const Planner kTranspose;
extern const Planner kPlanes;
extern const Planner kStrip;
extern const Planner kTeam;
extern const Planner kStripGradient;
extern const Planner kMirror;
extern const Planner kSpread;
extern const Planner kScatter;
extern const Planner kNearest;
extern const Planner kDirect;
extern const Planner kTwoPass;
extern const Planner kSweep;
extern const Planner kSeparable;
extern const Planner kPixels;
extern const Planner kGeneral;
extern const Planner kPreprocess;
extern const Planner kLogitColumns;

/// These give a window planner's estimate and schedule, in slices of the batch if there are too
/// many results to number in 32 bits.
core::Estimate sliced_estimate(const Planner& planner, const core::Problem& problem,
                               const Hardware& hardware);
std::optional<Schedule> sliced_schedule(const Planner& planner, const core::Problem& problem,
                                        const Hardware& hardware, int variant);

template <const Planner& kPlanner>
Planner in_slices() {
  Planner sliced = kPlanner;
  sliced.estimate_taken = [](const core::Problem& problem, const Hardware& hardware) {
    return sliced_estimate(kPlanner, problem, hardware);
  };
  sliced.build = [](const core::Problem& problem, const Hardware& hardware, int variant) {
    return sliced_schedule(kPlanner, problem, hardware, variant);
  };
  return sliced;
}

/// Every kernel, in the order that breaks ties between estimates.
inline const auto& planners() {
  static const std::array kPlanners{kDenseInput,           kColumnLinear,
                                    kTensorLinear,         kDotLinear,
                                    in_slices<kCopy>(),    in_slices<kTranspose>(),
                                    in_slices<kPlanes>(),  in_slices<kStrip>(),
                                    in_slices<kTeam>(),    in_slices<kStripGradient>(),
                                    in_slices<kMirror>(),  in_slices<kSpread>(),
                                    in_slices<kScatter>(), in_slices<kNearest>(),
                                    in_slices<kDirect>(),  in_slices<kTwoPass>(),
                                    in_slices<kSweep>(),   in_slices<kSeparable>(),
                                    in_slices<kPixels>(),  kGeneral,
                                    kPreprocess,           kLogitColumns};
  return kPlanners;
}

/// The planner that a call gets unless it names one.
const Planner& choice_for(const core::Problem& problem, const Hardware& hardware);

/// The schedule of that planner, for one that has turned its problem into another.
std::optional<Schedule> delegated(const core::Problem& problem, const Hardware& hardware,
                                  int variant);

}  // namespace transom::cuda
