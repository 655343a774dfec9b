// The job of `nearest`: lines to fill with bytes picked from other lines.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace transom::cpu::simd {

/// The size of a block of a result.
inline constexpr std::int64_t kShuffleBytes = 16;
/// The most shuffles that make one block.
inline constexpr int kMostShuffles = 8;

/// Those bytes of the block at `to` that are among the sixteen at `from` in the source.
struct Shuffle {
  static constexpr std::uint8_t kNoByte = 0x80;

  std::array<std::uint8_t, kShuffleBytes> order;
  std::int32_t from;
  std::int32_t to;
};

/// A whole vector at `to`, whose 32-bit lanes all come from the vector at `from` in the source.
struct LanePick {
  std::array<std::uint8_t, 16> lanes;
  std::int32_t from;
  std::int32_t to;
};

/// Offsets are in bytes. A line of the result is the pieces at `pieces`, one after another.
struct Picking {
  struct Line {
    const std::byte* source;
    std::byte* result;
  };

  std::span<const Line> lines;
  std::span<const std::int64_t> pieces;
  std::int64_t piece_bytes;
  /// So many of the first pieces can be copied as the next power of two, and stay in their lines.
  std::int64_t roomy_pieces;
  /// If there are any, they do the same faster. Only a block's first need say where it goes.
  std::span<const Shuffle> shuffles;
  int shuffles_per_block;
  std::span<const LanePick> permutations;  // Faster still.
  bool streams;                            // The caller then flushes the streamed stores.
};

void pick(const Picking& job);

}  // namespace transom::cpu::simd
