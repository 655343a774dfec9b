// Lists the runs of memory under boxes, for a Lookahead to fetch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/box.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/lookahead.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

class RunList {
 public:
  explicit RunList(Buffer& buffer) : runs_(buffer.reserve_array<Run>(kMostRuns)) {}

  /// `used` says which depths and rows count; null means all.
  void add(const Box& box, const Sizes& size, const std::array<const bool*, 2>& used);

  /// `steps` estimates how often the loops will step it.
  [[nodiscard]] simd::Lookahead spread_over(double steps) const;

 private:
  using Run = simd::Lookahead::Run;
  static constexpr std::size_t kMostRuns = 256;

  void add_run(const std::byte* first, int64_t bytes);

  Run* runs_;
  std::size_t count_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace transom::cpu
