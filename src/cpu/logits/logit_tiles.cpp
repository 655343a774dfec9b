// The `logit_tiles` kernel: a resize fused with a loss or an argmax. A thread copies a tile of the
// logits with the classes fastest, and takes the outputs that read it a band at a time. For a
// gradient it also takes the outputs around the tile, so that it alone writes its inputs.
#include <algorithm>
#include <vector>

#include "core/cells.hpp"
#include "core/check.hpp"
#include "cpu/kernels.hpp"
#include "cpu/logits/pixels.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

using core::ResizedLogits;
using simd::kLogitPadding;
using Cells = core::Cells<int64_t>;
using Sides = std::array<int64_t, 3>;
using Task = ResizedLogits::Task;

constexpr int64_t kBandRows = 32;

/// The cuts decide the order of sums, so the number of threads plays no part.
Sides tile_sides(const ResizedLogits& problem) {
  constexpr int64_t kMostLogits = 1
                                  << 17;  // With their gradients, they fit the second-level cache.
  constexpr int64_t kEnoughTiles = 16;
  // Shorter sides would repeat too many outputs, or leave lanes empty.
  const auto columns = static_cast<int64_t>(std::min(64 * problem.axes[kWidth].scale, 256.0));
  const Sides least{8, 8, std::max<int64_t>(columns, 8)};
  Sides sides{};
  for (int axis = 0; axis < 3; ++axis) {
    sides[axis] = core::even_share(problem.axes[axis].in, 16 * least[axis]);
  }
  while (true) {
    int64_t tiles = problem.batch;
    int longest = 0;
    for (int axis = 0; axis < 3; ++axis) {
      tiles *= ceil_div(problem.axes[axis].in, sides[axis]);
      if (sides[axis] * least[longest] > sides[longest] * least[axis]) longest = axis;
    }
    const int64_t logits = sides[kDepth] * sides[kHeight] * sides[kWidth] * problem.classes;
    if (logits <= kMostLogits && tiles >= kEnoughTiles) return sides;
    if (sides[longest] < 2 * least[longest]) return sides;
    sides[longest] = ceil_div<int64_t>(sides[longest], 2);
  }
}

struct Tile {
  int64_t item = 0;
  Region owned;                  // The inputs whose gradient it writes.
  Region read;                   // The inputs that its outputs read.
  std::array<Range, 3> outputs;  // May be empty, if the resize shrinks.
};

template <class Real>
class LogitTiles final : public core::Program {
  using Band = simd::LogitBand<Real>;
  using Taps = simd::LogitTaps<Real>;

 public:
  explicit LogitTiles(const ResizedLogits& problem) : problem_(problem) {}

  void run(const Buffers& buffers, const Context& context) const override {
    if (problem_.task == Task::Loss) check_labels(problem_, buffers, context);
    int64_t tiles = problem_.batch;
    for (int axis = 0; axis < 3; ++axis) tiles *= tiles_along(axis);
    const Pixels<Real> pixels(problem_, buffers);
    std::vector<LossSums> sums(problem_.task == Task::Loss ? tiles : 0);
    const int64_t cost = core::saturating_product(problem_.pixels(), 4 * problem_.classes + 16) +
                         problem_.logit_count();
    share(context, tiles, cost, [&](int64_t first, int64_t last) {
      Scratch scratch;
      for (int64_t at = first; at < last; ++at) {
        const LossSums own = take(tile_at(at), buffers, pixels, scratch);
        if (!sums.empty()) sums[at] = own;
      }
    });
    if (problem_.task != Task::Loss) return;
    LossSums total;
    for (const LossSums& own : sums) total += own;
    pixels.write_total(total);
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("tiles of ", sides_[kDepth], "x", sides_[kHeight], "x", sides_[kWidth]);
  }

 private:
  [[nodiscard]] int64_t tiles_along(int axis) const {
    return ceil_div(problem_.axes[axis].in, sides_[axis]);
  }

  [[nodiscard]] Tile tile_at(int64_t number) const {
    Tile tile{};
    tile.owned.size = tile.read.size = {1, 1, 1, 1, problem_.classes};
    for (int axis = kWidth; axis >= 0; number /= tiles_along(axis--)) {
      const Cells cells(problem_.axes[axis]);
      const int64_t first = number % tiles_along(axis) * sides_[axis];
      const Range inputs{first, std::min(first + sides_[axis], problem_.axes[axis].in)};
      const Range slots = cells.slots_of(inputs);
      const Range own = problem_.task == Task::Gradient ? cells.readers_of(slots) : slots;
      const int dim = dim_of(axis);
      tile.outputs[axis] = cells.outputs_of(own);
      tile.owned.first[dim] = first;
      tile.owned.size[dim] = inputs.last - first;
      tile.read.first[dim] = cells.input_at(own.first);
      tile.read.size[dim] = cells.input_at(own.last + cells.taps() - 2) + 1 - tile.read.first[dim];
    }
    tile.item = number;
    return tile;
  }

  [[nodiscard]] Box part_of(const void* data, const core::Strides& strides, int64_t item,
                            const Region& region) const {
    const auto [z, y, x] = strides.axis;
    Sizes corner = region.first;
    corner[kPlane] = item;
    return view_of(data, problem_.dtype, {strides.batch, z, y, x, strides.plane}).from(corner);
  }

  [[nodiscard]] Taps taps_of(const Tile& tile, int axis, int64_t o) const {
    const Cells cells(problem_.axes[axis]);
    int64_t step = 1;
    for (int later = axis + 1; later < 3; ++later) step *= tile.read.size[dim_of(later)];
    Taps taps{cells.cell_of(o), {}, {}};
    for (int tap = 0; tap < cells.taps(); ++tap) {
      taps.pixels[tap] = (cells.input_at(taps.cell + tap) - tile.read.first[dim_of(axis)]) * step;
      taps.weights[tap] = cells.weight<Real>(o, tap);
    }
    return taps;
  }

  /// The taps of the tile's outputs along an axis.
  std::span<const Taps> table_of(const Tile& tile, int axis, Buffer& buffer) const {
    const auto [first, last] = tile.outputs[axis];
    Taps* const table = buffer.reserve_array<Taps>(last - first);
    for (int64_t o = first; o < last; ++o) table[o - first] = taps_of(tile, axis, o);
    return {table, table + (last - first)};
  }

  /// Only linear modes filter the depth, so there are never more than four taps.
  std::span<const Taps> with_depth(std::span<const Taps> columns, const Taps& slice,
                                   Buffer& buffer) const {
    const int across = Cells(problem_.axes[kWidth]).taps();
    Taps* const table = buffer.reserve_array<Taps>(std::ssize(columns));
    for (std::size_t x = 0; x < columns.size(); ++x) {
      table[x].cell = columns[x].cell;
      for (int tap = 0, z = 0; tap < column_taps_; ++z) {
        for (int k = 0; k < across; ++k, ++tap) {
          table[x].pixels[tap] = slice.pixels[z] + columns[x].pixels[k];
          table[x].weights[tap] = slice.weights[z] * columns[x].weights[k];
        }
      }
    }
    return {table, columns.size()};
  }

  /// All but the taps.
  Band band_for(const Tile& tile, const Pixels<Real>& pixels, Scratch& scratch) const {
    const auto [left, right] = tile.outputs[kWidth];
    const auto [top, bottom] = tile.outputs[kHeight];
    Band band{};
    band.classes = problem_.classes;
    band.class_weights = pixels.smoothed_weights();
    band.row_taps = Cells(problem_.axes[kHeight]).taps();
    band.column_taps = column_taps_;
    band.pitch = round_up(right - left, kLogitPadding);
    band.lookahead = &scratch.lookahead();
    // Lanes of padding are computed too, and leftovers that are subnormal would slow them down.
    const auto zeros = [&]<class T>(T zero, int use, int64_t count) {
      T* const values = scratch[use].reserve_array<T>(count);
      std::fill_n(values, count, zero);
      return values;
    };
    const int64_t outputs = std::min(kBandRows, bottom - top) * band.pitch;
    band.labels = zeros(typename Band::Label{}, Scratch::kLabels, outputs);
    band.maxima = zeros(Real{}, Scratch::kPixels, 5 * outputs);
    band.sums = band.maxima + outputs;
    band.logs = band.sums + outputs;
    band.hits = band.logs + outputs;
    band.spreads = band.hits + outputs;
    band.lines =
        zeros(Real{}, Scratch::kSheets, (2 * band.row_taps + 1) * padded_classes_ * kLogitPadding);
    if (problem_.task == Task::Gradient) {
      band.gradient = zeros(0.0, Scratch::kPartials,
                            volume(tile.read.size) / problem_.classes * padded_classes_);
    }
    return band;
  }

  LossSums take(const Tile& tile, const Buffers& buffers, const Pixels<Real>& pixels,
                Scratch& scratch) const {
    const Sizes& size = tile.read.size;
    const Box logits = allocate_box(scratch[Scratch::kValues], problem_.real_dtype(), size,
                                    size[kX] * size[kChannel]);
    copy_box(part_of(buffers.source, problem_.logits, tile.item, tile.read), logits, size, scratch);
    Band band = band_for(tile, pixels, scratch);
    band.logits = reinterpret_cast<const Real*>(logits.data);

    const auto rows = table_of(tile, kHeight, scratch[Scratch::kUsedHeights]);
    const auto columns = table_of(tile, kWidth, scratch[Scratch::kColumns]);
    LossSums sums;
    for (int64_t z = tile.outputs[kDepth].first; z < tile.outputs[kDepth].last; ++z) {
      band.columns =
          with_depth(columns, taps_of(tile, kDepth, z), scratch[Scratch::kFoldedColumns]);
      for (int64_t top = 0, end = 0; top < std::ssize(rows); top = end) {
        const int64_t limit = std::min<int64_t>(top + kBandRows, std::ssize(rows));
        while (end < limit && rows[end].cell == rows[top].cell) ++end;
        band.rows = rows.subspan(top, end - top);
        const Corner corner{tile.item,
                            {z, tile.outputs[kHeight].first + top, tile.outputs[kWidth].first}};
        if (problem_.task == Task::Argmax) pixels.take_argmax(band, corner, scratch);
        if (problem_.task == Task::Loss) sums += pixels.take_loss(band, corner);
        if (problem_.task == Task::Gradient) pixels.take_gradient(band, corner);
      }
    }
    if (problem_.task == Task::Gradient)
      write_gradient(tile, band.gradient, logits, buffers, scratch);
    return sums;
  }

  /// Rounds the sums into `staging`, whose logits are no longer needed.
  void write_gradient(const Tile& tile, const double* sums, const Box& staging,
                      const Buffers& buffers, Scratch& scratch) const {
    const int64_t classes = problem_.classes;
    for (int64_t pixel = 0; pixel < volume(tile.read.size) / classes; ++pixel) {
      std::copy_n(sums + pixel * padded_classes_, classes,
                  reinterpret_cast<Real*>(staging.data) + pixel * classes);
    }
    Sizes corner{};
    for (int dim = kZ; dim <= kX; ++dim) corner[dim] = tile.owned.first[dim] - tile.read.first[dim];
    copy_box(staging.from(corner),
             part_of(buffers.result, problem_.gradient, tile.item, tile.owned), tile.owned.size,
             scratch);
  }

  ResizedLogits problem_;
  Sides sides_ = tile_sides(problem_);
  int64_t padded_classes_ = round_up(problem_.classes, kLogitPadding);
  int column_taps_ = Cells(problem_.axes[kDepth]).taps() * Cells(problem_.axes[kWidth]).taps();
};

std::unique_ptr<core::Program> build(const ResizedLogits& problem, int variant) {
  return problem.dtype == DType::Float64
             ? build_one_variant<LogitTiles<double>, ResizedLogits>(problem, variant)
             : build_one_variant<LogitTiles<float>, ResizedLogits>(problem, variant);
}

}  // namespace

core::Kernel logit_tiles_kernel() {
  return core::Kernel::for_kind<ResizedLogits, always_suited<ResizedLogits>, build>("logit_tiles");
}

}  // namespace transom::cpu
