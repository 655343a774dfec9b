// Cuts the width of a pooling problem into strips, and tables what varies from column to column.
#pragma once

#include <cstdint>
#include <vector>

#include "core/window_problem.hpp"
#include "cpu/box.hpp"
#include "cpu/pool/gather_simd.hpp"
#include "cpu/pool/rowwise/across_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {

/// Whether all windows of a padded row are alike. Otherwise rows are not padded.
bool has_regular_windows(const core::WindowProblem& problem);

/// The least and the most taps that a result has along the width.
Range tap_counts(const core::WindowProblem& problem);

/// In results, for a strip of about `budget` elements.
std::int64_t pixels_per_strip(const core::WindowProblem& problem, std::int64_t budget);

/// The tables of some adjacent columns of the result. Counts are of elements.
struct StripTables {
  std::int64_t results = 0;
  std::int64_t sources = 0;
  std::int64_t before = 0;  // Padding.
  std::int64_t after = 0;
  float divisor = 1;  // Of all columns, if `divisors` is empty.
  /// These three have an entry for each element of the pooling's output.
  std::vector<float> divisors{};
  std::vector<std::int32_t> origins{};
  std::vector<std::int32_t> skipped{};
  std::vector<simd::Pick> picks{};
  std::vector<std::int32_t> pick_tables{};

  [[nodiscard]] simd::Columns columns() const;
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(divisors, origins, skipped, picks, pick_tables);
  }
};

struct Strip {
  std::int64_t result;  // Its first pixel.
  std::int64_t source;
  std::int64_t tables;  // Strips far from the ends of a sliding axis share theirs.
};

struct Strips {
  /// `budget` is about the elements of a strip. Its tables have picks only if `picks` asks.
  Strips(const core::WindowProblem& problem, std::int64_t budget, bool picks);

  std::vector<Strip> strips;
  std::vector<StripTables> tables;
};

}  // namespace transom::cpu
