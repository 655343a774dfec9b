#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cpu/box.hpp"
#include "cpu/huge_pages.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/simd/pick.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

using core::kWidth;
using core::Problem;
using core::Verdict;
using std::int64_t;

constexpr int64_t kTileColumns = 4096;
constexpr int64_t kTileRows = 256;
constexpr int64_t kShuffleBytes = 16;

/// Where the columns of a tile come from, in any of its rows.
class Columns {
 public:
  Columns(const Problem& problem, const Region& tile) : first_(tile.first), size_(tile.size) {
    const int64_t element = size_of(problem.dtype);
    const int64_t pixel = element * tile.size[kChannel];
    const bool takes_pixels = problem.source.inner == 1 &&
                              (pixel >= kShuffleBytes || std::has_single_bit(std::uint64_t(pixel)));
    piece_bytes_ = takes_pixels ? pixel : element;
    const int64_t per_pixel = pixel / piece_bytes_;
    pieces_.resize(tile.size[kX] * per_pixel);
    const core::Axis axis = problem.axes[kWidth];
    const int64_t column_bytes = problem.source.axis[kWidth] * element;
    for (int64_t piece = 0; piece < per_pixel; ++piece) {
      const int64_t within = piece * problem.source.inner * element;
      for (int64_t x = 0; x < size_[kX]; ++x) {
        pieces_[x * per_pixel + piece] =
            core::nearest(axis, first_[kX] + x) * column_bytes + within;
      }
    }
    // Finding shuffles costs as much as picking a few rows without them.
    const int64_t rows = problem.result_elements() / problem.axes[kWidth].out / problem.inner;
    if (problem.has_dense_rows(problem.source) && pixel < kShuffleBytes && rows >= 8) {
      find_shuffles(problem.axes[kWidth].in * pixel);
    }
  }

  [[nodiscard]] bool are_those_of(const Region& tile) const {
    return tile.first[kX] == first_[kX] && tile.size[kX] == size_[kX];
  }

  void pick(std::span<const simd::Picking::Row> rows) const {
    simd::pick({rows, pieces_, piece_bytes_, shuffles_});
  }

 private:
  /// Leaves none if a piece of the result spans too much of the source, as in shrinking.
  void find_shuffles(int64_t source_bytes) {
    const int64_t bytes = std::ssize(pieces_) * piece_bytes_;
    if (std::min(bytes, source_bytes) < kShuffleBytes || source_bytes > INT32_MAX) return;
    for (int64_t next = 0; next < bytes; next += kShuffleBytes) {
      const int64_t to = std::min(next, bytes - kShuffleBytes);
      std::array<int64_t, kShuffleBytes> from{};
      const int shift = std::countr_zero(static_cast<std::uint64_t>(piece_bytes_));
      for (int64_t at = 0; at < kShuffleBytes; ++at) {
        from[at] = pieces_[(to + at) >> shift] + ((to + at) & (piece_bytes_ - 1));
      }
      const auto [low, high] = std::ranges::minmax(from);
      if (high - low >= kShuffleBytes) return shuffles_.clear();
      const int64_t base = std::min(low, source_bytes - kShuffleBytes);
      simd::Shuffle shuffle{{}, static_cast<std::int32_t>(base), static_cast<std::int32_t>(to)};
      std::ranges::transform(from, shuffle.order.begin(),
                             [&](int64_t byte) { return static_cast<std::uint8_t>(byte - base); });
      shuffles_.push_back(shuffle);
    }
  }

  Sizes first_;
  Sizes size_;
  int64_t piece_bytes_ = 0;
  std::vector<int64_t> pieces_;
  std::vector<simd::Shuffle> shuffles_;
};

class Nearest final : public core::Program {
 public:
  explicit Nearest(const Problem& problem)
      : problem_(problem), sizes_(result_sizes(problem)), tile_(sizes_) {
    tile_[kX] = std::min(sizes_[kX], kTileColumns);
    int64_t rows = kTileRows;
    for (const int dim : {kY, kZ, kPlane}) {
      tile_[dim] = std::min(sizes_[dim], rows);
      rows /= tile_[dim];
    }
    const bool has_few_pieces = problem.source.inner == 1 || problem.inner <= 16;
    if (tile_[kX] == sizes_[kX] && has_few_pieces) whole_rows_.emplace(problem, Region{{}, sizes_});
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t cost = problem_.result_elements() * size_of(problem_.dtype) / 2;
    // Channels are left out of the tiling, so that pixels stay whole.
    const auto pixels = [](Sizes sizes) { return sizes[kChannel] = 1, sizes; };
    const Tiling tiling(problem_.batch, pixels(sizes_), pixels(tile_), threads_for(context, cost),
                        {kX, kPlane, kZ, kY, kChannel});
    share(context, tiling.count(), cost, [&](int64_t first, int64_t last) {
      std::optional<Columns> own;
      for (int64_t at = first; at < last; ++at) {
        Region tile = tiling.region(at);
        tile.size[kChannel] = problem_.inner;
        const bool is_whole = whole_rows_ && whole_rows_->are_those_of(tile);
        if (!is_whole && !(own && own->are_those_of(tile))) own.emplace(problem_, tile);
        fill(tile, is_whole ? *whole_rows_ : *own, operands_of(problem_, buffers, tiling.item(at)));
      }
    });
  }

 private:
  void fill(const Region& tile, const Columns& columns, const Operands& operands) const {
    std::array<simd::Picking::Row, kTileRows> rows;  // NOLINT(*-member-init): filled as it is used.
    const Box source = operands.source.from({tile.first[kPlane], 0, 0, 0, 0});
    const Box result = operands.result.from(tile.first);
    std::size_t count = 0;
    for (int64_t z = 0; z < tile.size[kZ]; ++z) {
      const int64_t sheet = core::nearest(problem_.axes[0], tile.first[kZ] + z);
      for (int64_t y = 0; y < tile.size[kY]; ++y) {
        const int64_t row = core::nearest(problem_.axes[1], tile.first[kY] + y);
        rows[count++] = {source.from({0, sheet, row, 0, 0}).data,
                         result.from({0, z, y, 0, 0}).data};
      }
    }
    // The other planes have their rows in the same places.
    const int64_t source_step = source.strides[kPlane] * size_of(source.dtype);
    const int64_t result_step = result.strides[kPlane] * size_of(result.dtype);
    const std::size_t per_plane = count;
    for (int64_t plane = 1; plane < tile.size[kPlane]; ++plane) {
      for (std::size_t at = 0; at < per_plane; ++at) {
        rows[count++] = {rows[at].source + plane * source_step,
                         rows[at].result + plane * result_step};
      }
    }
    columns.pick({rows.data(), count});
  }

  Problem problem_;
  Sizes sizes_;
  Sizes tile_;
  std::optional<Columns> whole_rows_;
};

Verdict judge(const Problem& problem) {
  if (problem.family != core::Family::Resize || problem.is_backward() ||
      !problem.axes[kWidth].picks()) {
    return Verdict::declined("it is not a nearest resize");
  }
  if (!problem.has_dense_rows(problem.result))
    return Verdict::declined("the result's rows have gaps");
  return Verdict::preferred();
}

}  // namespace

core::Kernel nearest_kernel() { return {"nearest", judge, build_one_variant<Nearest>}; }

}  // namespace transom::cpu
