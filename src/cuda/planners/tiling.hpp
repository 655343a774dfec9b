// What the planners share whose blocks each make a rectangle of the result.
#pragma once

#include <array>
#include <string>

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {

struct TileShape {
  Size planes = 1;
  Size rows = 1;
  Size columns = 1;
  Size chunk = 1;

  bool operator==(const TileShape&) const = default;

  [[nodiscard]] Size lines() const { return planes * rows; }
  [[nodiscard]] std::string label() const;
  /// Gives the tile about `lines` rows, from as few planes as can be, in multiples of `multiple`.
  void set_lines(const Arrangement& problem, Size lines, Size multiple = 1);
  /// Halves the planes, or else the rows, columns or chunk, keeping each a multiple of `least`'s.
  /// False if the tile is `least` already.
  bool shrink(const TileShape& least);
};

Size block_count(const Arrangement& problem, const TileShape& tile);
Tiling tiling_of(const Arrangement& problem, const TileShape& tile);

/// No result position along the axis depends on more source positions.
Size most_taps(const WindowProblem& problem, int axis);
std::array<Size, 3> most_taps(const WindowProblem& problem);
/// Where those are few, the number that some position has. It takes a look at every position.
std::array<Size, 3> exact_taps(const WindowProblem& problem);
/// No run of `count` result positions depends on a longer range of source positions.
Size source_span(const WindowProblem& problem, int axis, Size count);
/// The same for a forward axis on its own.
Size input_span(const Axis& axis, Size count);
/// Source positions per result position.
double source_step(const WindowProblem& problem, int axis);

Size table_bytes(const TileShape& tile, const std::array<Size, 3>& taps, int weight_bytes);
/// Threads that share an entry repeat some of its work, so they pay only on a device with room.
int table_threads(const Arrangement& problem, const TileShape& tile, const Hardware& hardware,
                  int threads);
TableLayout table_layout(const TileShape& tile, const std::array<Size, 3>& taps, int weight_bytes,
                         int threads);

}  // namespace transom::cuda
