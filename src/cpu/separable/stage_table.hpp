// What one stage reads for a range of its axis's results: their windows and weights.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/runtime/table_bytes.hpp"
#include "cpu/separable/axis_order.hpp"
#include "cpu/separable/fold_simd.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

class StageTable {
 public:
  StageTable(const AxisOrder& order, int stage, Range results);
  // The folding points at the weights, which a move keeps in place and a copy would not.
  StageTable(StageTable&&) = default;
  StageTable& operator=(StageTable&&) = default;

  [[nodiscard]] const simd::Folding& folding() const { return folding_; }
  [[nodiscard]] int64_t longest() const { return longest_; }
  [[nodiscard]] bool holds(Range results) const {
    return results.first >= first_ && results.last <= first_ + std::ssize(table_.windows);
  }
  [[nodiscard]] std::span<const AxisWindow> windows(Range results) const {
    return std::span(table_.windows).subspan(results.first - first_, results.last - results.first);
  }
  /// As simd::Fold takes them.
  [[nodiscard]] const int32_t* heads(Range results) const {
    return heads_.empty() ? nullptr : &heads_[results.first - first_];
  }
  /// The source positions under these results.
  [[nodiscard]] Range reach(Range results) const;
  /// Whether some of those may be read by no result.
  [[nodiscard]] bool has_gaps() const { return has_gaps_; }

  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(table_, heads_); }

 private:
  template <class Weight>
  void weigh_average(const WindowProblem& problem, int stage, Range results);
  void place_pivots();

  Axis axis_;
  int64_t first_;
  AxisTable table_;
  std::vector<int32_t> heads_;
  int64_t longest_ = 1;
  bool has_gaps_ = false;
  simd::Folding folding_;
};

}  // namespace transom::cpu
