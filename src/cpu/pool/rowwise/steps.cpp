// Runs the steps of `rowwise` on one thread: fills the line cache, and gathers results from it.
#include "cpu/pool/rowwise/plan.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "cpu/runtime/scratch.hpp"

namespace transom::cpu {
namespace {

using simd::Row;
using simd::RowCursor;

/// Belongs to one thread.
class Stepper {
 public:
  Stepper(const RowwisePlan& plan, const Buffers& buffers) : plan_(plan), buffers_(buffers) {
    const int64_t copies = simd::floats_per_element(plan.reducer);
    const auto allocate = [&](Scratch::Use use, int64_t rows, int64_t pitch) {
      return simd::Lines{scratch_[use].reserve_array<float>(copies * rows * pitch), pitch,
                         (copies - 1) * rows * pitch};
    };
    lines_ = allocate(Scratch::kValues, plan.cache.lines(), row_.line_pitch);
    sheets_ = scratch_[Scratch::kSheets].reserve_array<Row>(plan.cache.planes *
                                                            plan.cache.axes[kDepth].capacity);
    if (!row_.folds_width()) return;
    copies_ = allocate(Scratch::kOtherValues, std::ssize(plan.copied_rows), row_.copy_pitch());
  }

  void run(Range steps) {
    const int step_axis = cache_.step_axis;
    const auto bands_of = [&](int axis) { return std::ssize(cache_.axes[axis].bands); };
    // A step's digits, the fastest first: its band on each axis, strip, planes and item.
    const std::array<int64_t, 5> bases{bands_of(step_axis), bands_of(1 - step_axis),
                                       std::ssize(row_.strips),
                                       ceil_div(problem_.planes, cache_.planes), problem_.batch};
    std::array<int64_t, bases.size()> digits{};
    int64_t rest = steps.first;
    for (std::size_t at = 0; at < bases.size(); ++at) {
      digits[at] = std::exchange(rest, rest / bases[at]) % bases[at];
    }
    for (int64_t step = steps.first; step < steps.last; ++step) {
      band_[step_axis] = digits[0];
      band_[1 - step_axis] = digits[1];
      if (step == steps.first || digits[0] == 0) start_over(digits[4], digits[3], digits[2]);
      fill_cache();
      write_results();
      for (std::size_t at = 0; at < bases.size() && ++digits[at] == bases[at]; ++at) digits[at] = 0;
    }
  }

 private:
  void start_over(int64_t item, int64_t group, int64_t strip_number) {
    if (std::exchange(item_, item) != item) operands_ = operands_of(problem_, buffers_, item);
    plane_ = group * cache_.planes;
    planes_ = std::min(cache_.planes, problem_.planes - plane_);
    strip_ = &row_.strips[strip_number];
    tables_ = &row_.tables[strip_->tables];
    held_ = {};
  }

  [[nodiscard]] int64_t line_of(int64_t z, int64_t y) const {
    return (z - held_[kDepth].first) * cache_.axes[kHeight].capacity + y - held_[kHeight].first;
  }

  /// Keeps the lines that the step shares with the last, and returns the slots that it lacks.
  std::array<Range, 2> make_room() {
    const int axis = cache_.step_axis;
    std::array wanted{cache_.axes[0].bands[band_[0]], cache_.axes[1].bands[band_[1]]};
    Range& held = held_[axis];
    Range& lacking = wanted[axis];
    if (lacking.first < held.first || lacking.first >= held.last) return held_ = wanted;
    if (lacking.last - held.first > cache_.axes[axis].capacity) {
      const int64_t sheet = cache_.axes[kHeight].capacity * lines_.pitch;
      const int64_t slot = axis == kDepth ? sheet : lines_.pitch;
      const int64_t sheets = axis == kDepth ? 1 : held_[kDepth].last - held_[kDepth].first;
      for (int64_t z = 0; z < sheets; ++z) {
        for (int copy = 0; copy < simd::floats_per_element(plan_.reducer); ++copy) {
          float* const front = lines_.data + z * sheet + copy * lines_.labels_at;
          std::memmove(front, front + (lacking.first - held.first) * slot,
                       (held.last - lacking.first) * slot * sizeof(float));
        }
      }
      held.first = lacking.first;
    }
    lacking = {held.last, std::max(held.last, lacking.last)};
    held.last = lacking.last;
    return wanted;
  }

  void fill_cache() {
    const auto [depths, heights] = make_room();
    const auto& [depth, height] = cache_.axes;
    const auto rows = std::span(height.slots).subspan(heights.first, heights.last - heights.first);
    if (rows.empty() || depths.first == depths.last) return;
    const int64_t column = strip_->source * problem_.inner;
    Row* sheet = sheets_;
    for (int64_t plane = plane_; plane < plane_ + planes_; ++plane) {
      const Row corner{plane * problem_.source.plane + column,
                       problem_.is_backward() ? tables_->divisor : 1};
      for (int64_t z = depths.first; z < depths.last; ++z) *sheet++ = corner.plus(depth.slots[z]);
    }
    // Whole sheets follow one another in the cache.
    if (std::ssize(rows) == height.capacity) {
      return add_lines({sheets_, sheet}, rows, line_of(depths.first, heights.first));
    }
    for (int64_t z = depths.first; z < depths.last; ++z) {
      add_lines({sheets_ + z - depths.first, 1}, rows, line_of(z, heights.first));
    }
  }

  void add_lines(std::span<const Row> sheets, std::span<const Row> rows, int64_t line) const {
    simd::Lines to = lines_;
    to.data += line * to.pitch;
    const int64_t total = std::ssize(sheets) * std::ssize(rows);
    if (!row_.folds_width()) return import({sheets.data(), rows}, total, to);
    if (can_fold_in_place(sheets, rows)) {
      simd::Across job = fold_job({sheets.data(), rows}, total, to);
      job.dtype = problem_.dtype;
      job.source = operands_.source.data - tables_->before * size_of(problem_.dtype);
      job.first_inside = static_cast<int32_t>(tables_->before);
      if (tables_->after > 0)
        job.last_inside = static_cast<int32_t>(tables_->before + tables_->sources);
      job.ahead = plan_.ahead;
      return fold(job);
    }
    const int64_t piece = std::ssize(plan_.copied_rows);
    for (int64_t at = 0; at < total; at += piece) {
      const int64_t count = std::min(piece, total - at);
      import({sheets.data(), rows, at}, count, copies_);
      fold_levels(count);
      fold(fold_job(copied_rows(), count, to));
      to.data += count * to.pitch;
    }
  }

  void fold(const simd::Across& job) const {
    row_.doubles ? simd::across_by_doubling(job) : simd::across(job);
  }

  /// Folds read past the ends of their rows, which at the ends of the tensor they must not.
  [[nodiscard]] bool can_fold_in_place(std::span<const Row> sheets,
                                       std::span<const Row> rows) const {
    const auto [low, high] = std::minmax(rows.front().source, rows.back().source);
    const int64_t before = tables_->before + (row_.doubles ? float_lanes() : 0);
    const Range safe{plan_.source_range.first + before - low,
                     plan_.source_range.last - row_.row_pitch - high};
    return row_.reads_in_place && std::ranges::all_of(sheets, [&](const Row& sheet) {
             return sheet.source >= safe.first && sheet.source <= safe.last;
           });
  }

  [[nodiscard]] RowCursor copied_rows() const {
    static constexpr Row kOnlySheet;
    return {&kOnlySheet, plan_.copied_rows};
  }

  void import(RowCursor cursor, int64_t rows, simd::Lines to) const {
    to.data += row_.origin + tables_->before;
    simd::import_rows({
        .reducer = plan_.reducer,
        .dtype = problem_.dtype,
        .source = operands_.source.data,
        .cursor = cursor,
        .rows = rows,
        .run = tables_->sources,
        .before = tables_->before,
        .after = tables_->after,
        .divisors = problem_.is_backward() ? tables_->columns().divisors : nullptr,
        .ahead = plan_.ahead,
        .result = to,
    });
  }

  void fold_levels(int64_t rows) const {
    simd::Lines to = copies_;
    for (const Level& level : row_.levels) {
      const bool is_first = to.data == copies_.data;
      to.data += row_.row_pitch;
      simd::across({
          .reducer = plan_.reducer,
          .source = copies_.data + row_.origin,
          .labels_at = is_first ? 0 : copies_.labels_at,
          .cursor = copied_rows(),
          .rows = rows,
          .taps = level.taps,
          .run = tables_->before + tables_->sources + tables_->after - level.span,
          .result = to,
          .stride = 1,
      });
    }
  }

  /// For copied rows.
  [[nodiscard]] simd::Across fold_job(RowCursor cursor, int64_t rows, simd::Lines to) const {
    return {
        .reducer = plan_.reducer,
        .source = copies_.data + row_.origin,
        .labels_at = row_.levels.empty() ? 0 : copies_.labels_at,
        .cursor = cursor,
        .rows = rows,
        .taps = row_.taps,
        .run = tables_->results,
        .result = to,
        .stride = row_.stride,
        .permutations = tables_->permutations,
        .tables = tables_->permutation_tables.data(),
        .common_taps = row_.common_taps,
    };
  }

  void write_results() {
    const int64_t pixels = tables_->results / problem_.inner;
    Region tile{{plane_, 0, 0, strip_->result, 0}, {planes_, 0, 0, pixels, problem_.inner}};
    for (const int axis : {kDepth, kHeight}) {
      const CacheAxis& bands = cache_.axes[axis];
      tile.first[dim_of(axis)] = band_[axis] * bands.band;
      tile.size[dim_of(axis)] = std::min(bands.band, bands.size() - tile.first[dim_of(axis)]);
    }
    const Box result = operands_.result.from(tile.first);
    if (problem_.has_dense_rows(problem_.result)) return gather(tile, result);
    const Box dense =
        allocate_box(scratch_[Scratch::kColumns], result.dtype, tile.size, tables_->results);
    gather(tile, dense);
    copy_box(dense, result, tile.size, scratch_);
  }

  void gather(const Region& tile, const Box& result) const {
    const auto loop = [&](int axis) {
      const int dim = dim_of(axis);
      return simd::Gather::Loop{plan_.shapes.reaches(axis).subspan(tile.first[dim], tile.size[dim]),
                                result.strides[dim], problem_.indices.axis[axis]};
    };
    const bool is_forward = !problem_.is_backward();
    const int64_t plane = cache_.axes[0].capacity * cache_.axes[1].capacity;
    simd::Gather job{
        .reducer = plan_.reducer,
        .dtype = problem_.dtype,
        .shapes = plan_.shapes.lists(),
        .loops = {simd::Gather::Loop{plan_.shapes.reaches(kWidth)}, loop(kDepth), loop(kHeight)},
        .base = {.offset = line_of(0, 0) * lines_.pitch + (row_.folds_width() ? 0 : row_.origin),
                 .label = static_cast<int32_t>(index_origin(problem_, kWidth, strip_->result)),
                 .divisor = is_forward ? tables_->divisor : 1},
        .planes = planes_,
        .plane_steps = {plane * lines_.pitch, result.strides[kPlane], problem_.indices.plane},
        .run = tables_->results,
        .columns = is_forward ? tables_->columns() : simd::Columns{},
        .source = lines_.data,
        .from = simd::From::Scratch,
        .labels_at = lines_.labels_at,
        .result = result.data,
        .indices = operands_.indices.from(tile.first).data,
        .index_bytes = size_of(problem_.index_dtype),
    };
    if (plan_.group == 1) return simd::gather(job);
    simd::gather_in_groups(job, {lines_.pitch, cache_.axes[kHeight].in_slots.step.label},
                           plan_.group);
  }

  const RowwisePlan& plan_;
  const WindowProblem& problem_ = plan_.problem;
  const RowPlan& row_ = plan_.row;
  const LineCache& cache_ = plan_.cache;
  const Buffers& buffers_;

  Scratch scratch_;
  simd::Lines lines_;
  simd::Lines copies_;  // Each is a padded row, and then its levels.
  Row* sheets_;

  int64_t item_ = -1;
  Operands operands_;
  int64_t plane_ = 0;
  int64_t planes_ = 0;
  const Strip* strip_ = nullptr;
  const StripTables* tables_ = nullptr;
  std::array<int64_t, 2> band_{};
  std::array<Range, 2> held_{};  // The slots in the cache.
};

}  // namespace

void run_steps(const RowwisePlan& plan, const Buffers& buffers, Range steps) {
  Stepper(plan, buffers).run(steps);
}

}  // namespace transom::cpu
