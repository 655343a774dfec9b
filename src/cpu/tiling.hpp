// Cuts a result into tiles, which are the units of work for the cache and for threads.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/box.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

using DimOrder = std::array<int, kDimCount>;

inline constexpr DimOrder kOutermostFirst{kPlane, kZ, kY, kX, kChannel};

/// Even tiles of at most `pixels` whole pixels, as long as they can be on the innermost axes.
Sizes tile_of(const Sizes& sizes, int64_t pixels);

class Tiling {
 public:
  /// Shrinks `tile` if it takes that to give the threads equal shares. Tiles are numbered with
  /// the dimensions of `order` from slowest to fastest, inside the batch.
  Tiling(int64_t batch, const Sizes& sizes, const Sizes& tile, int threads,
         const DimOrder& order = kOutermostFirst);

  [[nodiscard]] int64_t count() const { return batch_ * volume(counts_); }
  [[nodiscard]] int64_t item(int64_t tile) const { return tile / volume(counts_); }
  [[nodiscard]] Region region(int64_t tile) const;
  /// The tile whose turn it is, if each region is done in every item before the next region.
  [[nodiscard]] int64_t with_batch_fastest(int64_t turn) const {
    return turn % batch_ * volume(counts_) + turn / batch_;
  }

 private:
  int64_t batch_;
  Sizes sizes_;
  Sizes tile_;
  Sizes counts_{};
  DimOrder order_;
};

}  // namespace transom::cpu
