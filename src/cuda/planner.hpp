// The CUDA kernels' planners. They are pure functions, so they run and are tested without a GPU.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "core/backend.hpp"
#include "cuda/hardware.hpp"
#include "cuda/kernels/arguments.hpp"
#include "cuda/schedule.hpp"

namespace transom::cuda {

struct Planner {
  std::string_view name;
  core::Verdict (*judge)(const core::Problem&, const Hardware&);
  /// Empty past the last variant. See core::Kernel::build.
  std::optional<Schedule> (*plan)(const core::Problem&, const Hardware&, int variant);
};

extern const Planner kTensorLinear;
extern const Planner kDotLinear;
extern const Planner kTranspose;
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

/// The first that prefers a problem gets it.
inline constexpr std::array kPlanners{&kTensorLinear, &kDotLinear,     &kTranspose, &kStrip,
                                      &kTeam,         &kStripGradient, &kMirror,    &kSpread,
                                      &kScatter,      &kNearest,       &kDirect,    &kTwoPass,
                                      &kSweep,        &kSeparable,     &kPixels,    &kGeneral};

/// Planner::judge, which must also accept each slice of `schedule_of`.
core::Verdict verdict_of(const Planner& planner, const core::Problem& problem,
                         const Hardware& hardware);

/// The planner that a call gets unless it names one.
const Planner& choice_for(const core::Problem& problem, const Hardware& hardware);

/// The schedule of that planner, for one that has turned its problem into another.
std::optional<Schedule> delegated(const core::Problem& problem, const Hardware& hardware,
                                  int variant);

/// Planner::plan, in slices of the batch if there are too many results to number in 32 bits.
std::optional<Schedule> schedule_of(const Planner& planner, const core::Problem& problem,
                                    const Hardware& hardware, int variant);

/// One launch for a whole ragged batch, which reads `images` from the workspace.
struct ImageSchedule {
  Schedule schedule;
  std::vector<PixelSource> images;
};

ImageSchedule schedule_of(const core::ImageBatch& batch, const Hardware& hardware);

}  // namespace transom::cuda
