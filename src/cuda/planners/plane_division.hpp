// How the tiles of kernels/planes.cuh cover a problem, and how threads share a tile's passes.
#pragma once

#include "cuda/planners/plane_passes.hpp"

namespace transom::cuda {

inline constexpr Size kMostFlexibleThreads = 512;

struct PlaneEffort {
  Size kilobytes = 24;  // Of a tile of whole planes, unless one is larger.
  // Of a band, unless much of that would be the rim that others read too.
  Size band_kilobytes = 40;
  Size bytes_per_thread = 200;
};

/// How a pass's work goes to threads; see Along in kernels/planes.cuh.
struct PassWork {
  Size count = 1;
  Size length = 0;
  Size share = 0;
  Size groups = 1;
  Size pieces = 1;
  bool is_whole = false;
};

/// Whether some tile fits in shared memory.
bool has_room(const PlanePasses& passes, const Hardware& hardware);

/// For a problem that has room. Unless it is `fitted`, the sizes decide none of a stub's constants.
struct PlaneDivision {
  PlaneDivision(const PlanePasses& passes, const PlaneEffort& effort, bool fitted,
                const Hardware& hardware);

  [[nodiscard]] std::string label() const;

  PlaneTileShape tile;
  PlaneMemory memory;
  PlaneLayout layout;
  std::array<PassWork, 3> works{};
  Size tiles;  // In each band.
  Size threads = 0;
};

}  // namespace transom::cuda
