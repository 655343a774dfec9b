// What one thread of the strip kernels owns, and what that choice costs.
#pragma once

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {

/// Outputs forward, and inputs backward.
class StripTile {
 public:
  StripTile(const Arrangement& problem, const std::array<Size, 3>& sides, int lanes, int turns = 1)
      : problem_(&problem), sides_(sides), lanes_(lanes), turns_(turns) {}

  /// One output; or for a gradient one stride, since its tiles are whole numbers of them.
  static StripTile smallest(const Arrangement& problem);
  /// The cheapest `count` tiles that fit, in order. With `narrow` it tries at most two columns.
  static std::vector<StripTile> cheapest(const Arrangement& problem, const Hardware& hardware,
                                         std::size_t count, bool narrow = false);
  /// The cheapest narrow one, since a wide tile that may end anywhere runs out of registers.
  /// Ranking takes microseconds, so a thread keeps its last few answers.
  static StripTile remembered(const Arrangement& problem);

  bool operator==(const StripTile&) const = default;

  [[nodiscard]] Size side(int a) const { return sides_[a]; }
  [[nodiscard]] int lanes() const { return lanes_; }
  /// How many tiles a thread takes, a block's width apart.
  [[nodiscard]] int turns() const { return turns_; }
  /// Spacing a thread's outputs this far apart makes dilated windows share taps as plain ones do.
  [[nodiscard]] Size pitch(int a) const;
  /// The tiles that cover `results` along an axis.
  [[nodiscard]] Size tiles_along(int a, Size results) const;
  /// How many columns move in one load, and in one store.
  [[nodiscard]] Size load_columns() const;
  [[nodiscard]] Size store_columns() const;
  [[nodiscard]] int block_threads(const Hardware& hardware) const;
  /// Whether the tile stays in registers, and its unrolled code compiles in under a second.
  [[nodiscard]] bool fits() const;

 private:
  [[nodiscard]] Size results() const { return sides_[0] * sides_[1] * sides_[2] * lanes_; }
  [[nodiscard]] Size tiles() const;
  [[nodiscard]] Size threads() const { return ceil_div<Size>(tiles(), turns_); }
  /// The source positions along an axis that a thread's code goes through.
  [[nodiscard]] Size points(int a) const;
  /// The source columns from one thread to the next.
  [[nodiscard]] Size advance() const;
  [[nodiscard]] bool is_paired() const;
  [[nodiscard]] double folds() const;
  [[nodiscard]] double disorder() const;
  [[nodiscard]] double microseconds(const Hardware& hardware) const;

  const Arrangement* problem_;
  std::array<Size, 3> sides_;
  int lanes_;
  int turns_;
};

}  // namespace transom::cuda
