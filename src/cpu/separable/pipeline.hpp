// Takes tiles through an order's stages, with what lies between them kept in the cache.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "cpu/box.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/separable/axis_order.hpp"
#include "cpu/separable/stage.hpp"
#include "cpu/separable/stage_table.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// By stage. Where one is missing, the pipeline builds the part that a tile needs.
using StageTables = std::array<std::optional<StageTable>, 3>;

/// Belongs to one thread.
class Pipeline {
 public:
  Pipeline(const AxisOrder& order, const StageTables& tables, Scratch& scratch)
      : order_(order), shared_tables_(tables), scratch_(scratch) {}

  /// The source is the whole of one item's; the other operands start at the tile. `next` is the
  /// tile of the same item that will follow, if one will.
  void run(const Region& tile, const Region* next, const Operands& operands);

 private:
  /// The part of the source that a tile reads, and which of its depths and rows.
  struct Reach {
    Region region;
    std::array<const bool*, 2> used{};
  };

  Reach reach_of(const Region& tile);
  void look_ahead(const Region& tile, const Region* next, const Operands& operands);
  const StageTable& table(int stage, Range results);
  [[nodiscard]] Box allocate(int use, DType dtype, const Sizes& size);
  void divide(const Region& tile, const Box& sums);

  const AxisOrder& order_;
  const StageTables& shared_tables_;
  StageTables own_tables_;
  Scratch& scratch_;
  std::array<int64_t, 3> divided_columns_{};  // What the row of divisors was made for.
};

}  // namespace transom::cpu
