// The lookups that pool a row, and their tables.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/window_problem.hpp"
#include "cpu/box.hpp"
#include "cpu/pool/lookup_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {

/// For a forward problem whose rows fill a vector, and whose windows are at most two vectors wide.
class LookupRow {
 public:
  explicit LookupRow(const core::WindowProblem& problem);

  /// A long row is cut into strips, which threads can share.
  [[nodiscard]] std::int64_t strips() const { return std::ssize(cuts_) - 1; }
  [[nodiscard]] std::span<const simd::Lookup> lookups(Range strips) const {
    return {lookups_.data() + cuts_[strips.first], lookups_.data() + cuts_[strips.last]};
  }
  [[nodiscard]] const std::int32_t* tables() const { return tables_.data(); }

  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(lookups_, tables_, cuts_); }

 private:
  simd::Lookup tabulate(const core::WindowProblem& problem, Range pixels);
  void append(simd::Lookup lookup, std::int64_t repeats);

  std::vector<simd::Lookup> lookups_;
  std::vector<std::int32_t> tables_;
  std::vector<std::int64_t> cuts_{0};
};

/// Roughly.
double lookups_per_row(const core::WindowProblem& problem);

}  // namespace transom::cpu
