// Schedules the loads and shuffles that filter a row of narrow pixels; see simd::FilterSteps.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/resize/filter_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// How a row of the source lies in memory, in elements.
struct SourcePixels {
  int64_t step = 1;  // From one pixel to the next.
  int64_t length = 0;
  std::span<const int64_t>
      channel_offsets{};  // Of the result's channels. Empty if they are in order.
};

class StepTable {
 public:
  /// The result has `channels` elements for each position.
  StepTable(const AxisTable& columns, int64_t channels, const SourcePixels& source, int turns);

  [[nodiscard]] simd::FilterSteps steps() const {
    return {firsts_.data(), from_.data(), lanes_.data(), bytes_.data(),
            reinterpret_cast<const std::byte*>(weights_.data())};
  }
  [[nodiscard]] int64_t size() const { return std::ssize(from_); }
  [[nodiscard]] int turns() const { return turns_; }
  /// The elements in a unit, and in a load.
  [[nodiscard]] int64_t unit_length() const { return unit_length_; }
  /// The source elements that the steps of some units load.
  [[nodiscard]] core::Range<int64_t> reach(core::Range<int64_t> units) const;
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(firsts_, from_, lanes_, bytes_, weights_);
  }

 private:
  /// Starts on a cache line, so that no vector in it straddles two.
  class Vectors {
   public:
    /// The new bytes are zero.
    std::uint8_t* append(int64_t bytes);
    [[nodiscard]] const std::uint8_t* data() const {
      return reinterpret_cast<const std::uint8_t*>(lines_.data());
    }
    [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(lines_); }

   private:
    struct alignas(64) Line {
      std::array<std::uint8_t, 64> bytes;
    };

    std::vector<Line> lines_;
    int64_t size_ = 0;
  };

  /// The terms that one sum has yet to take.
  struct Pending {
    int32_t source = 0;
    int32_t count = 0;
    int32_t weight = 0;
  };

  void add_steps(const AxisTable& columns, std::span<Pending> sums);
  void take_floats(const float* weights, std::span<Pending> sums);
  void take_bytes(const std::int16_t* weights, std::span<Pending> sums);
  void advance(Pending& sum) const { sum = {sum.source + step_, sum.count - 1, sum.weight + 1}; }
  [[nodiscard]] bool is_loaded(const Pending& sum) const {
    return sum.count > 0 && sum.source < from_.back() + unit_length_;
  }

  int32_t step_;
  int64_t source_length_;
  int64_t sums_per_vector_;
  int64_t unit_length_;
  int turns_;
  std::vector<int32_t> firsts_{0};
  std::vector<int32_t> from_;
  Vectors lanes_;
  Vectors bytes_;
  Vectors weights_;
};

}  // namespace transom::cpu
