// Cuts the width into strips for `rowwise`, and tables what varies from column to column.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/box.hpp"
#include "cpu/pool/gather_simd.hpp"
#include "cpu/pool/rowwise/across_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// Whether all windows of a padded row are alike. Otherwise rows are not padded.
bool has_regular_windows(const WindowProblem& problem);

/// The least and the most taps that a result has along the width.
Range tap_counts(const WindowProblem& problem);

/// In results, for a strip of about `budget` elements.
int64_t pixels_per_strip(const WindowProblem& problem, int64_t budget);

/// The tables of some adjacent columns of the result. Counts are of elements.
struct StripTables {
  int64_t results = 0;
  int64_t sources = 0;
  int64_t before = 0;  // Padding.
  int64_t after = 0;
  float divisor = 1;  // Of all columns, if `divisors` is empty.
  /// These three have an entry for each element of the pooling's output.
  std::vector<float> divisors{};
  std::vector<int32_t> origins{};
  std::vector<int32_t> skipped{};
  std::vector<simd::Permutation> permutations{};
  std::vector<int32_t> permutation_tables{};

  [[nodiscard]] simd::Columns columns() const;
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(divisors, origins, skipped, permutations, permutation_tables);
  }
};

struct Strip {
  int64_t result;  // Its first pixel.
  int64_t source;
  int64_t tables;  // Strips far from the ends of a sliding axis share theirs.
};

struct Strips {
  /// `budget` is about the elements of a strip. Its tables have permutations only if `permutes`
  /// asks.
  Strips(const WindowProblem& problem, int64_t budget, bool permutes);

  std::vector<Strip> strips;
  std::vector<StripTables> tables;
};

}  // namespace transom::cpu
