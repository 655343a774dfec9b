// The fitted constants of a back end's estimates, by name, so that benchmarks/refit.py can try
// other values. A back end keeps them all in src/<back end>/costs.hpp:
//
//     struct Costs : core::CostTable {
//       Constant per_tap = add("per_tap", 0.2);
//     };
//
//     inline Costs& costs() {
//       static auto* const table = new Costs;
//       return *table;
//     }
//
// The script rewrites the number in each `add("name", number)`, and only ever scales it.
#pragma once

#include <deque>
#include <string_view>

namespace transom::core {

class CostTable {
 public:
  using Constant = const double&;

  struct Entry {
    std::string_view name;
    double value;
  };

  CostTable() = default;
  CostTable(const CostTable&) = delete;
  CostTable& operator=(const CostTable&) = delete;

  /// Change a value only while no other thread plans, and then clear the plan cache.
  std::deque<Entry>& entries() { return entries_; }

 protected:
  Constant add(std::string_view name, double value) {
    entries_.push_back({name, value});
    return entries_.back().value;
  }

 private:
  std::deque<Entry> entries_;  // Its elements never move.
};

}  // namespace transom::core
