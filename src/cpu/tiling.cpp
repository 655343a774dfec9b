// Cuts a result into tiles that give the threads equal shares.
#include "cpu/tiling.hpp"

#include <algorithm>

namespace transom::cpu {

Sizes tile_of(const Sizes& sizes, int64_t pixels) {
  Sizes tile = sizes;
  for (const int dim : {kX, kY, kZ, kPlane}) {
    tile[dim] = core::even_share(sizes[dim], pixels);
    pixels /= sizes[dim];
  }
  return tile;
}

Tiling::Tiling(int64_t batch, const Sizes& sizes, const Sizes& tile, int threads,
               const DimOrder& order)
    : batch_(batch), sizes_(sizes), tile_(tile), order_(order) {
  for (int dim = 0; dim < kDimCount; ++dim) {
    counts_[dim] = tile_[dim] < sizes_[dim] ? ceil_div(sizes_[dim], tile_[dim]) : 1;
  }
  const auto is_uneven = [&] {
    const int64_t busiest = ceil_div<int64_t>(count(), threads) * volume(tile_);
    return count() < int64_t{8} * threads && busiest * threads > batch_ * volume(sizes_) * 5 / 4;
  };
  // Pieces of a row, and of a pixel, stay long enough for the widest unrolled vectors.
  const Sizes least{1, 1, 1, ceil_div<int64_t>(64, tile_[kChannel]), 64};
  for (int dim = 0; dim < kDimCount && threads > 1; ++dim) {
    while (tile_[dim] >= 2 * least[dim] && is_uneven()) {
      tile_[dim] = std::min(ceil_div(sizes_[dim], counts_[dim] + 1), tile_[dim] - 1);
      counts_[dim] = ceil_div(sizes_[dim], tile_[dim]);
    }
  }
}

Region Tiling::region(int64_t tile) const {
  Region region{{}, sizes_};
  for (int at = kDimCount - 1; at >= 0; --at) {
    const int dim = order_[at];
    if (counts_[dim] == 1) continue;
    region.first[dim] = tile % counts_[dim] * tile_[dim];
    region.size[dim] = std::min(tile_[dim], sizes_[dim] - region.first[dim]);
    tile /= counts_[dim];
  }
  return region;
}

}  // namespace transom::cpu
