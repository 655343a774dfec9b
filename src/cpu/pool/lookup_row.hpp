// The tables of lane permutations with which the `lookup` kernel pools one row.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/box.hpp"
#include "cpu/pool/lookup_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// For a forward problem whose rows fill a vector, and whose windows are at most two vectors wide.
class LookupRow {
 public:
  explicit LookupRow(const WindowProblem& problem);

  /// A long row is cut into strips, which threads can share.
  [[nodiscard]] int64_t strips() const { return std::ssize(cuts_) - 1; }
  [[nodiscard]] std::span<const simd::Lookup> lookups(Range strips) const {
    return {lookups_.data() + cuts_[strips.first], lookups_.data() + cuts_[strips.last]};
  }
  [[nodiscard]] const int32_t* tables() const { return tables_.data(); }

  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(lookups_, tables_, cuts_); }

 private:
  simd::Lookup tabulate(const WindowProblem& problem, Range pixels);
  void append(simd::Lookup lookup, int64_t repeats);

  std::vector<simd::Lookup> lookups_;
  std::vector<int32_t> tables_;
  std::vector<int64_t> cuts_{0};
};

/// Roughly.
double lookups_per_row(const WindowProblem& problem);

}  // namespace transom::cpu
