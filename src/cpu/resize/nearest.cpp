// The `nearest` kernel: nearest resizing of any dtype, as copies and shuffles of bytes.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "cpu/box.hpp"
#include "cpu/kernels.hpp"
#include "cpu/resize/pick_table.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/simd/move.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

constexpr int64_t kTileColumns = 4096;
constexpr int64_t kTileLines = 256;

class Nearest final : public core::Program {
 public:
  explicit Nearest(const WindowProblem& problem)
      : problem_(problem), sizes_(result_sizes(problem)) {
    // What a table keeps whole is left out of the tiling.
    sizes_[kChannel] = 1;
    if (takes_planes_) {
      sizes_[kZ] = sizes_[kY] = sizes_[kX] = 1;
      shared_ = PickTable::of_planes(problem);
    } else if (sizes_[kX] <= kTileColumns && (problem.source.inner == 1 || problem.inner <= 16)) {
      shared_ = PickTable::of_columns(problem, {0, sizes_[kX]});
    }
    tile_ = sizes_;
    tile_[kX] = std::min(sizes_[kX], kTileColumns);
    int64_t lines = kTileLines;
    for (const int dim : {kY, kZ, kPlane}) {
      tile_[dim] = std::min(sizes_[dim], lines);
      lines /= tile_[dim];
    }
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const bool streams = should_stream(problem_, buffers);
    const int64_t cost = problem_.result_elements() * size_of(problem_.dtype) / 2;
    const Tiling tiling(problem_.batch, sizes_, tile_, threads_for(context, cost),
                        {kX, kPlane, kZ, kY, kChannel});
    share(context, tiling.count(), cost, [&](int64_t first, int64_t last) {
      std::optional<PickTable> own;
      for (int64_t turn = first; turn < last; ++turn) {
        // A table that is not shared serves all of the batch before the next one is made.
        const int64_t at = shared_ ? turn : tiling.with_batch_fastest(turn);
        const Region tile = tiling.region(at);
        fill(tile, table_for(tile.range(kWidth), own),
             operands_of(problem_, buffers, tiling.item(at)), streams);
      }
      if (streams) simd::flush_streams();
    });
  }

  [[nodiscard]] std::size_t table_bytes() const override { return heap_bytes(shared_); }

 private:
  /// `own` is the thread's last table, which is replaced if need be.
  const PickTable& table_for(Range columns, std::optional<PickTable>& own) const {
    if (shared_ && (takes_planes_ || shared_->has_columns(columns))) return *shared_;
    if (!own || !own->has_columns(columns)) own = PickTable::of_columns(problem_, columns);
    return *own;
  }

  /// Where the source of a line starts on the depth or the height.
  [[nodiscard]] int64_t start_of(int axis, int64_t at) const {
    return takes_planes_ ? 0 : core::nearest(problem_.axes[axis], at);
  }

  void fill(const Region& tile, const PickTable& table, const Operands& operands,
            bool streams) const {
    std::array<simd::Picking::Line, kTileLines> lines;  // NOLINT(*-member-init): filled as used.
    const Box source = operands.source.from({tile.first[kPlane], 0, 0, 0, 0});
    const Box result = operands.result.from(tile.first);
    std::size_t count = 0;
    for (int64_t z = 0; z < tile.size[kZ]; ++z) {
      const int64_t sheet = start_of(0, tile.first[kZ] + z);
      for (int64_t y = 0; y < tile.size[kY]; ++y) {
        lines[count++] = {source.from({0, sheet, start_of(1, tile.first[kY] + y), 0, 0}).data,
                          result.from({0, z, y, 0, 0}).data};
      }
    }
    // The other planes have their lines in the same places.
    const int64_t source_step = source.strides[kPlane] * size_of(source.dtype);
    const int64_t result_step = result.strides[kPlane] * size_of(result.dtype);
    const std::size_t per_plane = count;
    for (int64_t plane = 1; plane < tile.size[kPlane]; ++plane) {
      for (std::size_t at = 0; at < per_plane; ++at) {
        lines[count++] = {lines[at].source + plane * source_step,
                          lines[at].result + plane * result_step};
      }
    }
    table.pick({lines.data(), count}, streams);
  }

  WindowProblem problem_;
  bool takes_planes_ = PickTable::fits_planes(problem_);
  Sizes sizes_;
  Sizes tile_{};
  std::optional<PickTable> shared_;
};

Estimate estimate(const WindowProblem& problem) {
  if (problem.reduction != Reduction::Resize || problem.is_backward() ||
      !problem.axes[kWidth].picks()) {
    return Estimate::declined("it is not a nearest resize");
  }
  if (!problem.has_dense_rows(problem.result))
    return Estimate::declined("the result's rows have gaps");
  return Estimate::suited();
}

}  // namespace

core::Kernel nearest_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Nearest>>("nearest",
                                                                         {Reduction::Resize});
}

}  // namespace transom::cpu
