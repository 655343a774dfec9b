// Asks the core to choose among the planners, for a described GPU.
#include "cuda/planner.hpp"

#include "core/check.hpp"

namespace transom::cuda {

const Planner& choice_for(const core::Problem& problem, const Hardware& hardware) {
  return *core::choose(std::span<const Planner>(planners()), problem, hardware);
}

std::optional<Schedule> delegated(const core::Problem& problem, const Hardware& hardware,
                                  int variant) {
  const Planner& planner = choice_for(problem, hardware);
  std::optional<Schedule> schedule = planner.build(problem, hardware, variant);
  if (schedule) schedule->label = core::concat("with '", planner.name, "' ", schedule->label);
  return schedule;
}

}  // namespace transom::cuda
