// The passes of kernels/planes.cuh over a problem, and where they keep a tile in shared memory.
#pragma once

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {

enum class PlaneMethod { Pooling, Weighted, Scatter };

/// What does not depend on the tile. The order of the passes decides the order of a sum.
struct PlanePasses {
  explicit PlanePasses(const WindowProblem& original);

  [[nodiscard]] const Axis& axis(int pass) const { return problem.axes[order[pass]]; }
  /// The neighbouring windows that share their folds; zero if none do.
  [[nodiscard]] Size run_length(int pass) const;
  /// Whether the code for a whole line along an axis may be written out.
  [[nodiscard]] bool can_unroll(int a) const;

  Arrangement problem;
  PlaneMethod method;
  int count = 0;
  std::array<int, 3> order{};
  std::optional<int> band_pass;  // The one along which a plane can be cut.
  std::array<Size, 3> taps;      // By axis.

 private:
  [[nodiscard]] double place_in_order(int a) const;
};

struct PlaneTileShape {
  Size planes = 1;
  Size chunk = 1;
  Pairing pairing = Pairing::None;
  Size band = 0;  // Its results along the axis, if a plane is cut.

  bool operator==(const PlaneTileShape&) const = default;
};

Size band_count(const PlanePasses& passes, const PlaneTileShape& tile);

/// Fills in a PlaneLayout, all but how the passes share their work among threads.
class PlaneMemory {
 public:
  PlaneMemory(const PlanePasses& passes, const PlaneTileShape& tile);

  [[nodiscard]] Size bytes() const { return bytes_; }
  [[nodiscard]] PlaneLayout layout() const;
  /// The elements that move at once, in a tile that is not flat.
  [[nodiscard]] Size pack(const Staging& staging, const core::Strides& strides, DType dtype) const;

 private:
  /// The tile between two passes, or before the first or after the last.
  struct Stage {
    std::array<Size, 3> sizes;
    Size pitch;  // In cells.
    Size at;
    Size bytes;
    Size index_bytes;  // They follow the others.
  };

  [[nodiscard]] bool is_banded(int pass) const {
    return tile_.band > 0 && pass == passes_.band_pass;
  }
  [[nodiscard]] Stage stage_after(int done) const;
  [[nodiscard]] Size table_bytes(int pass) const;
  [[nodiscard]] Staging staging(const Stage& stage, Size at, const core::Strides& strides,
                                bool is_source) const;
  [[nodiscard]] PlanePass pass_at(int pass) const;

  const PlanePasses& passes_;
  const Arrangement& problem_;
  PlaneTileShape tile_;
  Size cells_per_pixel_;
  Size planes_of_cells_;
  std::array<Stage, 4> stages_{};
  std::array<Size, 3> tables_at_{};
  Size bytes_ = 0;
};

}  // namespace transom::cuda
