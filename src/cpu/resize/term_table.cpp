#include "cpu/resize/term_table.hpp"

#include <algorithm>

#include "cpu/taps.hpp"

namespace transom::cpu {

using std::int32_t;
using std::int64_t;

TermTable::TermTable(const core::WindowProblem& problem, int axis)
    : shift(fraction_bits(problem.axes[axis])) {
  const bool is_fixed = problem.is_fixed_point();
  terms.reserve(problem.result_size(axis));
  Taps taps;
  for (int64_t at = 0; at < problem.result_size(axis); ++at) {
    problem.is_backward() ? find_readers(problem.axes[axis], at, taps)
                          : find_taps(problem.axes[axis], at, is_fixed, taps);
    const int64_t count = std::ssize(taps.weights);
    terms.push_back({static_cast<int32_t>(taps.start), static_cast<int32_t>(count),
                     static_cast<int32_t>(weights.size() + fixed_weights.size())});
    for (const double weight : taps.weights) {
      is_fixed ? fixed_weights.push_back(static_cast<std::int16_t>(weight))
               : weights.push_back(static_cast<float>(weight));
    }
    if (fixed_weights.size() % 2 != 0) fixed_weights.push_back(0);
    shortest = std::min(shortest, count);
    longest = std::max(longest, count);
    total += count;
  }
}

std::vector<filter::Terms> TermTable::close_gaps() {
  std::vector<filter::Terms> read;
  int32_t next = 0;
  for (filter::Terms& each : terms) {
    for (next = std::max(next, each.start); next < each.start + each.count; ++next) {
      read.push_back({next, 1, 0});
    }
    each.start -= next - static_cast<int32_t>(read.size());
  }
  return read;
}

}  // namespace transom::cpu
