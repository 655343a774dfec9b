// The share of the result that one thread of kernels/direct.cuh takes, and its estimated cost.
#pragma once

#include "cuda/planners/ranking.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {

inline constexpr int kMarchThreads = 128;

/// All but the last are compiled in.
struct Gait {
  int run = 1;
  int lanes = 1;
  bool spaced = true;
  bool shares_lines = false;
  int at_once = 1;
  bool prefetches = false;

  bool operator==(const Gait&) const = default;
};

struct March {
  Gait gait;
  Size rows = 1;
  Size planes_abreast = 1;
  TileShape tile;

  bool operator==(const March&) const = default;
  [[nodiscard]] Size runs_per_row() const {
    return ceil_div<Size>(tile.columns * tile.chunk, gait.run);
  }
  [[nodiscard]] Size turns() const { return tile.planes / planes_abreast; }
};

/// The table of a tile's weights.
Size stencil_bytes(const WindowProblem& problem, const std::array<Size, 3>& taps,
                   const TileShape& tile);

/// The cheapest `count` marches, in order.
std::vector<March> best_marches(const Arrangement& problem, const std::array<Size, 3>& taps,
                                const Hardware& hardware, std::size_t count);

/// One that is found quickly, and whose gait does not depend on the alignment of the rows.
March flexible_march(const Arrangement& problem, const std::array<Size, 3>& taps,
                     const Hardware& hardware);

}  // namespace transom::cuda
