// The windows and weights of a range of one axis's results, in the form that simd::fold reads.
#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "cpu/runtime/table_bytes.hpp"
#include "cpu/separable/axis_order.hpp"
#include "cpu/separable/fold_simd.hpp"

namespace transom::cpu {

class AxisTable {
 public:
  AxisTable(const Route& route, int stage, Range results);
  // The folding points at the weights, which a move keeps in place and a copy would not.
  AxisTable(AxisTable&&) = default;
  AxisTable& operator=(AxisTable&&) = default;

  [[nodiscard]] const simd::Folding& folding() const { return folding_; }
  [[nodiscard]] std::int64_t longest() const { return longest_; }
  [[nodiscard]] bool holds(Range results) const {
    return results.first >= first_ && results.last <= first_ + std::ssize(spans_);
  }
  [[nodiscard]] std::span<const simd::Span> spans(Range results) const {
    return std::span(spans_).subspan(results.first - first_, results.last - results.first);
  }
  /// The source positions under these results.
  [[nodiscard]] Range reach(Range results) const;
  /// Whether some of those may be read by no result.
  [[nodiscard]] bool has_gaps() const { return has_gaps_; }

  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(spans_) +
           std::visit([](const auto& list) { return heap_bytes(list); }, weights_);
  }

 private:
  void add_pooling_windows(const Route& route, int axis, Range results);
  void add_readers(Range results);
  template <class Weight>
  void weigh(const Route& route, int stage, Range results, std::vector<Weight>& weights);
  void place_pivots();

  core::Axis axis_;
  std::int64_t first_;
  std::int64_t longest_ = 1;
  bool has_gaps_ = false;
  simd::Folding folding_;
  std::vector<simd::Span> spans_;
  std::variant<std::vector<float>, std::vector<double>, std::vector<std::int16_t>> weights_;
};

}  // namespace transom::cpu
