#include "cpu/pooling/march.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "cpu/scratch.hpp"

namespace transom::cpu {
namespace {

using core::ceil_div;
using core::kDepth;
using core::kHeight;
using core::kWidth;
using core::Problem;
using simd::Rule;
using std::int32_t;
using std::int64_t;
using Row = simd::Import::Row;

// Windows that overlap less than this are quicker to fold one by one.
constexpr int64_t kLeastGroupedOverlap = 7;

int group_for(const Problem& problem, const RowPlan& row) {
  const core::Axis& axis = problem.axes[kHeight];
  const bool only_down = problem.axes[kDepth].taps == 1 && problem.axes[kDepth].stride == 1 &&
                         row.gathered.windows.size() == 1 && row.gathered.windows[0].count == 1;
  const bool is_regular = axis.sampling == core::Sampling::Sliding && axis.dilation == 1 &&
                          (!problem.is_backward() || axis.stride == 1);
  const int64_t overlap = axis.taps / axis.stride;
  if (!only_down || !is_regular || problem.axes[kDepth].sampling != axis.sampling ||
      overlap < kLeastGroupedOverlap || rule_of(problem) == Rule::Match || row.way == Way::Pixel ||
      problem.result_size(kWidth) * problem.inner < float_lanes()) {
    return 1;
  }
  return overlap >= 24 ? simd::kLargestGroup : overlap >= 8 ? 8 : 4;
}

/// Bytes from a row to one that will be read soon, in the same place of its window.
int64_t distance_ahead(const Problem& problem, const RowPlan& row) {
  if (!is_worth_fetching_ahead(problem)) return 0;
  if (problem.source_size(kHeight) == 1) return kFetchAheadBytes;
  const core::Axis& axis = problem.axes[kHeight];
  const int64_t period = problem.is_backward() ? 1 : axis.stride;
  const int64_t element = size_of(problem.dtype);
  const int64_t read = std::max<int64_t>(row.tables[0].sources, 1) * std::min(period, axis.taps);
  // Rows are read in bundles, so the next bundle is the nearest that helps.
  const int64_t periods = std::max(ceil_div(kFetchAheadBytes, read * element),
                                   ceil_div<int64_t>(simd::kBundle, std::min(period, axis.taps)));
  return periods * period * problem.source.axis[kHeight] * element;
}

/// Belongs to one thread.
class Marcher {
 public:
  Marcher(const MarchPlan& plan, const Buffers& buffers) : plan_(plan), buffers_(buffers) {
    const int64_t copies = simd::has_labels(plan.rule) ? 2 : 1;
    const auto allocate = [&](Scratch::Use use, int64_t rows, int64_t pitch) {
      return simd::Rows{scratch_[use].reserve_array<float>(copies * rows * pitch), pitch,
                        (copies - 1) * rows * pitch};
    };
    shelf_ = allocate(Scratch::kValues, plan.shelf.lines(), row_.line_pitch);
    rows_ = scratch_[Scratch::kOffsets].reserve_array<Row>(plan.shelf.lines());
    if (!row_.folds_width()) return;
    copies_ = allocate(Scratch::kOtherValues, plan.rows_per_piece,
                       row_.row_pitch * (std::ssize(row_.levels) + 1));
    copied_rows_ = scratch_[Scratch::kRuns].reserve_array<Row>(plan.rows_per_piece);
    for (int64_t at = 0; at < plan.rows_per_piece; ++at)
      copied_rows_[at].source = at * copies_.pitch;
  }

  void run(Range steps) {
    const int marching = shelf_plan_.marching;
    const auto bands_of = [&](int axis) { return std::ssize(shelf_plan_.axes[axis].bands); };
    // A step's digits, the fastest first: marching band, other band, strip, planes and item.
    const std::array bases{bands_of(marching), bands_of(1 - marching), std::ssize(row_.strips),
                           ceil_div(problem_.planes, shelf_plan_.planes), problem_.batch};
    std::array<int64_t, bases.size()> digits{};
    int64_t rest = steps.first;
    for (std::size_t at = 0; at < bases.size(); ++at) {
      digits[at] = std::exchange(rest, rest / bases[at]) % bases[at];
    }
    for (int64_t step = steps.first; step < steps.last; ++step) {
      band_[marching] = digits[0];
      band_[1 - marching] = digits[1];
      if (step == steps.first || digits[0] == 0) start_over(digits[4], digits[3], digits[2]);
      stock_shelf();
      write_results();
      for (std::size_t at = 0; at < bases.size() && ++digits[at] == bases[at]; ++at) digits[at] = 0;
    }
  }

 private:
  void start_over(int64_t item, int64_t group, int64_t strip_number) {
    if (std::exchange(item_, item) != item) operands_ = operands_of(problem_, buffers_, item);
    plane_ = group * shelf_plan_.planes;
    planes_ = std::min(shelf_plan_.planes, problem_.planes - plane_);
    strip_ = &row_.strips[strip_number];
    tables_ = &row_.tables[strip_->tables];
    const int64_t output = problem_.is_backward() ? strip_->source : strip_->result;
    strip_origin_ = static_cast<int32_t>(index_origin(problem_, kWidth, output));
    held_ = {};
  }

  [[nodiscard]] int64_t line_of(int64_t z, int64_t y) const {
    return (z - held_[kDepth].first) * shelf_plan_.axes[kHeight].capacity + y -
           held_[kHeight].first;
  }

  /// Keeps the lines that the step shares with the last, and returns the slots that it lacks.
  std::array<Range, 2> make_room() {
    const int axis = shelf_plan_.marching;
    std::array wanted{shelf_plan_.axes[0].bands[band_[0]], shelf_plan_.axes[1].bands[band_[1]]};
    Range& held = held_[axis];
    Range& lacking = wanted[axis];
    if (lacking.first < held.first || lacking.first >= held.last) return held_ = wanted;
    if (lacking.last - held.first > shelf_plan_.axes[axis].capacity) {
      const int64_t sheet = shelf_plan_.axes[kHeight].capacity * shelf_.pitch;
      const int64_t slot = axis == kDepth ? sheet : shelf_.pitch;
      const int64_t sheets = axis == kDepth ? 1 : held_[kDepth].last - held_[kDepth].first;
      for (int64_t z = 0; z < sheets; ++z) {
        for (int copy = 0; copy < (shelf_.labels_at != 0 ? 2 : 1); ++copy) {
          float* const front = shelf_.data + z * sheet + copy * shelf_.labels_at;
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

  void stock_shelf() {
    const auto [depths, heights] = make_room();
    const auto& [depth, height] = shelf_plan_.axes;
    const core::Strides& source = problem_.source;
    const core::Strides& indices = problem_.indices;
    const int64_t column = strip_->source * problem_.inner;
    const float divisor = problem_.is_backward() ? tables_->divisor : 1;
    // Whole sheets follow one another on the shelf, so their rows make one list.
    const bool is_whole = heights.last - heights.first == height.capacity;
    Row* row = rows_;
    for (int64_t plane = plane_; plane < plane_ + planes_; ++plane) {
      for (int64_t z = depths.first; z < depths.last; ++z) {
        const ShelfAxis::Slot& slot = depth.slots[z];
        const Row sheet{plane * source.plane + slot.position * source.axis[kDepth] + column,
                        plane * indices.plane + slot.position * indices.axis[kDepth] + column,
                        slot.origin + strip_origin_, slot.divisor * divisor};
        for (const auto [y, origin, factor] :
             std::span(height.slots).subspan(heights.first, heights.last - heights.first)) {
          *row++ = {sheet.source + y * source.axis[kHeight],
                    sheet.indices + y * indices.axis[kHeight], sheet.origin + origin,
                    sheet.divisor * factor};
        }
        if (!is_whole) shelve({rows_, std::exchange(row, rows_)}, line_of(z, heights.first));
      }
    }
    if (is_whole) shelve({rows_, row}, line_of(depths.first, heights.first));
  }

  void shelve(std::span<const Row> rows, int64_t line) const {
    simd::Rows to = shelf_;
    to.data += line * to.pitch;
    if (!row_.folds_width()) return import(rows, to);
    if (can_fold_in_place(rows)) return fold(operands_.source.data, problem_.dtype, rows, to);
    for (int64_t at = 0; at < std::ssize(rows); at += plan_.rows_per_piece) {
      const int64_t count = std::min(plan_.rows_per_piece, std::ssize(rows) - at);
      import(rows.subspan(at, count), copies_);
      fold_levels(count);
      fold(copies_.data + row_.origin, DType::Float32, std::span(copied_rows_, count), to);
      to.data += count * to.pitch;
    }
  }

  [[nodiscard]] bool can_fold_in_place(std::span<const Row> rows) const {
    // At a stride of 1, every tap would convert half precision again.
    if (problem_.is_backward() || tables_->before > 0 || tables_->after > 0 ||
        !row_.levels.empty() || (row_.stride == 1 && problem_.dtype != DType::Float32)) {
      return false;
    }
    const int64_t last = plan_.source_end - row_.row_pitch;
    return std::ranges::all_of(rows, [last](const Row& row) { return row.source <= last; });
  }

  void import(std::span<const Row> rows, simd::Rows to) const {
    to.data += row_.origin + tables_->before;
    simd::import_rows({
        .rule = plan_.rule,
        .dtype = problem_.dtype,
        .source = operands_.source.data,
        .indices = plan_.rule == Rule::Match ? operands_.indices.data : nullptr,
        .index_bytes = size_of(problem_.index_dtype),
        .rows = rows,
        .run = tables_->sources,
        .before = tables_->before,
        .after = tables_->after,
        .columns = problem_.is_backward() ? tables_->columns() : simd::Columns{},
        .ahead = plan_.ahead,
        .result = to,
    });
  }

  void fold_levels(int64_t rows) const {
    simd::Rows to = copies_;
    for (const Level& level : row_.levels) {
      const bool is_first = to.data == copies_.data;
      to.data += row_.row_pitch;
      simd::across({
          .rule = plan_.rule,
          .source = copies_.data + row_.origin,
          .labels_at = is_first ? 0 : copies_.labels_at,
          .rows = std::span(copied_rows_, rows),
          .taps = level.taps,
          .run = tables_->before + tables_->sources + tables_->after - level.span,
          .result = to,
          .stride = 1,
      });
    }
  }

  void fold(const void* source, DType dtype, std::span<const Row> rows, simd::Rows to) const {
    const bool has_labels = plan_.rule == Rule::Match || !row_.levels.empty();
    simd::across({
        .rule = plan_.rule,
        .dtype = dtype,
        .source = source,
        .labels_at = has_labels ? copies_.labels_at : 0,
        .rows = rows,
        .taps = row_.taps,
        .run = tables_->results,
        .ahead = source == operands_.source.data ? plan_.ahead : 0,
        .result = to,
        .stride = row_.stride,
        .picks = tables_->picks,
        .tables = tables_->pick_tables.data(),
        .common_taps = row_.common_taps,
        .layer_pitch = row_.layer_pitch,
    });
  }

  void write_results() {
    const int64_t pixels = tables_->results / problem_.inner;
    Region tile{{plane_, 0, 0, strip_->result, 0}, {planes_, 0, 0, pixels, problem_.inner}};
    for (const int axis : {kDepth, kHeight}) {
      const ShelfAxis& bands = shelf_plan_.axes[axis];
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
    const int64_t plane = shelf_plan_.axes[0].capacity * shelf_plan_.axes[1].capacity;
    simd::Gather job{
        .rule = plan_.rule,
        .dtype = problem_.dtype,
        .shapes = plan_.shapes.lists(),
        .loops = {simd::Gather::Loop{plan_.shapes.reaches(kWidth)}, loop(kDepth), loop(kHeight)},
        .base = {.offset = line_of(0, 0) * shelf_.pitch + (row_.folds_width() ? 0 : row_.origin),
                 .label = is_forward ? strip_origin_ : 0,
                 .divisor = is_forward ? tables_->divisor : 1},
        .planes = planes_,
        .plane_steps = {plane * shelf_.pitch, result.strides[kPlane], problem_.indices.plane},
        .run = tables_->results,
        .columns = is_forward ? tables_->columns() : simd::Columns{},
        .source = shelf_.data,
        .is_staged = true,
        .labels_at = shelf_.labels_at,
        .result = result.data,
        .indices = is_forward ? operands_.indices.from(tile.first).data : nullptr,
        .index_bytes = size_of(problem_.index_dtype),
    };
    if (row_.way == Way::Pixel) {
      job.loops = {job.loops[1], job.loops[2], loop(kWidth)};
      job.base.offset -= strip_->source * problem_.inner;
      job.run = problem_.inner;
    }
    if (plan_.group == 1) return simd::gather(job);
    simd::gather_in_groups(job, {shelf_.pitch, shelf_plan_.axes[kHeight].in_slots.step.label},
                           plan_.group);
  }

  const MarchPlan& plan_;
  const Problem& problem_ = plan_.problem;
  const RowPlan& row_ = plan_.row;
  const ShelfPlan& shelf_plan_ = plan_.shelf;
  const Buffers& buffers_;

  Scratch scratch_;
  simd::Rows shelf_;
  simd::Rows copies_;  // Each is a padded row, and then its levels.
  Row* rows_;
  Row* copied_rows_ = nullptr;

  int64_t item_ = -1;
  Operands operands_;
  int64_t plane_ = 0;
  int64_t planes_ = 0;
  const Strip* strip_ = nullptr;
  const StripTables* tables_ = nullptr;
  int32_t strip_origin_ = 0;
  std::array<int64_t, 2> band_{};
  std::array<Range, 2> held_{};  // The slots on the shelf.
};

}  // namespace

MarchPlan::MarchPlan(const Problem& pooling, int64_t budget)
    : problem(pooling),
      rule(rule_of(problem)),
      row(problem, budget / 3),
      group(group_for(problem, row)),
      shelf(problem, row.line_pitch * (simd::has_labels(rule) ? 2 : 1), budget, group),
      shapes({shelf.axes[kDepth].in_slots, shelf.axes[kHeight].in_slots, row.gathered},
             {shelf.axes[kHeight].capacity * row.line_pitch, row.line_pitch, row.gathered_stride}),
      rows_per_piece(
          round_up(budget / row.row_pitch / (std::ssize(row.levels) + 1) + 1, simd::kBundle)),
      ahead(distance_ahead(problem, row)) {
  const Sizes sizes = source_sizes(problem);
  const Sizes strides = operands_of(problem, {}, 0).source.strides;
  for (int dim = 0; dim < kDimCount; ++dim) {
    source_end += (sizes[dim] - 1) * std::max<int64_t>(strides[dim], 0);
  }
}

int64_t MarchPlan::steps() const {
  return problem.batch * ceil_div(problem.planes, shelf.planes) * std::ssize(row.strips) *
         std::ssize(shelf.axes[kDepth].bands) * std::ssize(shelf.axes[kHeight].bands);
}

void march(const MarchPlan& plan, const Buffers& buffers, Range steps) {
  Marcher(plan, buffers).run(steps);
}

}  // namespace transom::cpu
