// What the planners share that rank their tiles by an estimate of the time. The constants are in
// cuda/costs.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <vector>

#include "cuda/costs.hpp"
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {

/// For reading the rows that some window needs, and writing the results.
inline double memory_microseconds(const WindowProblem& problem, const Hardware& hardware) {
  double read = real(problem.source_elements());
  for (const Axis& axis : {problem.axes[kDepth], problem.axes[kHeight]}) {
    const Size needed =
        std::min(axis.out * axis.taps, ceil_div(axis.in, std::gcd(axis.stride, axis.dilation)));
    if (!problem.is_backward()) read *= real(needed) / real(axis.in);
  }
  const double indices =
      real(problem.is_backward() ? problem.source_elements() : problem.result_elements());
  const double bytes = (read + real(problem.result_elements())) * size_of(problem.dtype) +
                       (problem.has_indices() ? indices * size_of(problem.index_dtype) : 0);
  return bytes / hardware.multiprocessors / costs().memory_byte_rate;
}

/// The time of work that these resources bound, where those close to the worst also count.
inline double soft_maximum(std::initializer_list<double> bounds) {
  double sum = 0;
  for (const double bound : bounds) {
    const double fourth = (bound * bound) * (bound * bound);
    sum += fourth * fourth;
  }
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

/// Keeps the few cheapest of the distinct choices that it is offered.
template <class Choice>
class Cheapest {
 public:
  explicit Cheapest(std::size_t count) : count_(count) {}

  void offer(const Choice& choice, double cost) {
    const auto place = std::ranges::upper_bound(costs_, cost) - costs_.begin();
    if (place == std::ssize(costs_) && costs_.size() == count_) return;
    if (std::ranges::find(choices_, choice) != choices_.end()) return;
    costs_.insert(costs_.begin() + place, cost);
    choices_.insert(choices_.begin() + place, choice);
    if (costs_.size() > count_) costs_.pop_back(), choices_.pop_back();
  }

  /// Cheapest first.
  [[nodiscard]] const std::vector<Choice>& choices() const { return choices_; }

 private:
  std::size_t count_;
  std::vector<double> costs_;
  std::vector<Choice> choices_;
};

}  // namespace transom::cuda
