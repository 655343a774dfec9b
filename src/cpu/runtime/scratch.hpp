// Each thread's working memory. It is kept between calls, so that a small call allocates nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "cpu/simd/lookahead.hpp"

namespace transom::cpu {

/// Aligned for any vector, with a margin at each end for loads and stores that overshoot.
class Buffer {
 public:
  /// The contents are lost if the buffer has to grow.
  std::byte* reserve(std::int64_t bytes) {
    if (bytes > capacity_ || !lines_) grow(bytes);
    return reinterpret_cast<std::byte*>(lines_.get()) + kMarginBytes;
  }

  template <class T>
  T* reserve_array(std::int64_t count) {
    return reinterpret_cast<T*>(reserve(count * static_cast<std::int64_t>(sizeof(T))));
  }

  [[nodiscard]] std::int64_t capacity() const { return capacity_; }

 private:
  static constexpr std::int64_t kMarginBytes = 128;

  struct alignas(64) CacheLine {
    std::array<std::byte, 64> bytes;
  };

  void grow(std::int64_t bytes);

  std::unique_ptr<CacheLine[]> lines_;  // NOLINT(modernize-avoid-c-arrays)
  std::int64_t capacity_ = 0;
};

/// What a thread keeps between calls: of one buffer, and of them all.
inline constexpr std::int64_t kLargestKeptBuffer = std::int64_t{2} << 20;
inline constexpr std::int64_t kMostKeptScratch = std::int64_t{8} << 20;

/// A lease on the thread's buffers. Leases may nest, if they are for different uses.
class Scratch {
 public:
  enum Use {
    kValues,
    kOtherValues,
    kLabels,
    kOtherLabels,
    kColumns,
    kFoldedColumns,
    kColumnLabels,
    kPartials,
    kOffsets,
    kUsedDepths,
    kUsedHeights,
    kDivisors,
    kStaging,
    kPixels,
    kRuns,
    kSheets,
    kOrigins,
    kDenseSource,
    kDenseResult,
    kDenseIndices,
    kUseCount,
  };

  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  Buffer& operator[](int use) { return buffers_[use]; }
  simd::Lookahead& lookahead() { return lookahead_; }

 private:
  std::array<Buffer, kUseCount>& buffers_;
  simd::Lookahead lookahead_;
};

}  // namespace transom::cpu
