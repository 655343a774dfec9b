// Folds one axis of a tile, where it lies or through a transposed copy of its rows.
#include "cpu/separable/stage.hpp"

#include <algorithm>

#include "cpu/runtime/simd_target.hpp"
#include "cpu/separable/fold_simd.hpp"
#include "cpu/simd/move.hpp"

namespace transom::cpu {
namespace {

using Direction = simd::Transposition::Direction;

// Of each of a transposing stage's buffers, so that together they stay in the first-level cache.
constexpr int64_t kColumnBytes = 10240;

/// The offsets in the source, the result and its labels of each line along the stage's axis.
struct LineList {
  int64_t count = 0;
  int64_t* source;
  int64_t* result;
  int64_t* labels;
};

/// `counts` is 1 for the dimensions that one line covers. There is room for `spare` more lines.
LineList list_lines(const StageJob& job, const Block& source, const Block& result,
                    const Sizes& counts, int64_t spare, Scratch& scratch) {
  const int64_t room = volume(counts) + spare;
  auto* offsets = scratch[Scratch::kOffsets].reserve_array<int64_t>(3 * room);
  LineList lines{0, offsets, offsets + room, offsets + 2 * room};
  const auto skips = [&](int axis, int64_t at) {
    return axis != job.stage.axis && job.used[axis] != nullptr && !job.used[axis][at];
  };
  // Where a line covers whole rows, the lines of a sheet follow one another in height. In 1d,
  // those of the planes do.
  const bool is_1d = volume(counts) == counts[kPlane] && job.used[kHeight] == nullptr;
  const int inner = counts[kX] > 1 ? kX : is_1d ? kPlane : kY;
  const int64_t planes = inner == kPlane ? 1 : counts[kPlane];
  const int64_t rows = inner == kX ? counts[kY] : 1;
  const bool* used = inner == kY && job.stage.axis != kHeight ? job.used[kHeight] : nullptr;
  const std::array steps{source.values.strides[inner], result.values.strides[inner],
                         result.labels.strides[inner]};
  const int64_t count = counts[inner];
  int64_t listed = 0;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t z = 0; z < counts[kZ]; ++z) {
      for (int64_t y = 0; y < rows && !skips(kDepth, z); ++y) {
        if (inner == kX && skips(kHeight, y)) continue;
        const Sizes corner{plane, z, y, 0, 0};
        const std::array starts{source.values.offset(corner), result.values.offset(corner),
                                result.labels.offset(corner)};
        for (int64_t at = 0; at < count; ++at) {
          if (used != nullptr && !used[at]) continue;
          lines.source[listed] = starts[0] + at * steps[0];
          lines.result[listed] = starts[1] + at * steps[1];
          lines.labels[listed++] = starts[2] + at * steps[2];
        }
      }
    }
  }
  lines.count = listed;
  return lines;
}

void run_fold(const StageJob& job, simd::Fold& fold, Scratch& scratch) {
  fold.lookahead = &scratch.lookahead();
  switch (job.stage.method) {
    case simd::Method::Direct:
      return simd::fold_direct(fold);
    case simd::Method::Scan:
      fold.partials = scratch[Scratch::kPartials].reserve(
          simd::partials_bytes(job.table.longest(), simd::vector_bytes()));
      return simd::fold_scan(fold);
    case simd::Method::Along:
      return simd::fold_along(fold);
  }
}

void fold_in_place(const StageJob& job, const Block& source, const Block& result,
                   Scratch& scratch) {
  const int dim = dim_of(job.stage.axis);
  const bool folds_rows = dim != kX && source.values.has_dense_rows(source.size) &&
                          result.values.has_dense_rows(result.size);
  Sizes counts = result.size;
  counts[dim] = counts[kChannel] = 1;
  if (folds_rows) counts[kX] = 1;
  const LineList lines = list_lines(job, source, result, counts, 0, scratch);
  const auto operand = [&](const Box& box, const int64_t* offsets) {
    return simd::Operand{box.data, box.dtype, offsets, box.strides[dim]};
  };
  simd::Fold fold{.how = &job.table.folding(),
                  .windows = job.table.windows(job.results),
                  .heads = job.table.heads(job.results),
                  .origin = job.table.reach(job.results).first,
                  .lines = lines.count,
                  .run = result.size[kChannel] * (folds_rows ? result.size[kX] : 1),
                  .source = operand(source.values, lines.source),
                  .result = operand(result.values, lines.result),
                  .source_labels = source.labels.data,
                  .result_labels = operand(result.labels, lines.labels)};
  run_fold(job, fold, scratch);
}

/// Folds the width of narrow pixels. A group of rows is transposed, a piece at a time, so that each
/// lane holds one row and a tap is a whole vector, whatever the stride, dilation and weights.
class Transposer {
 public:
  Transposer(const StageJob& job, const Block& source, const Block& result, Scratch& scratch)
      : job_(job), source_(source), result_(result), scratch_(scratch) {}

  void run() {
    const int64_t group = job_.order.rows_per_group(channels_);
    const int64_t unit = simd::vector_bytes() /
                         std::min(size_of(source_.values.dtype), size_of(result_.values.dtype));
    const Sizes counts{result_.size[kPlane], result_.size[kZ], result_.size[kY], 1, 1};
    LineList lines = list_lines(job_, source_, result_, counts, unit, scratch_);
    // Spare lanes repeat the last row.
    for (; lines.count % unit != 0; ++lines.count) {
      for (int64_t* offsets : {lines.source, lines.result, lines.labels}) {
        offsets[lines.count] = offsets[lines.count - 1];
      }
    }
    const int64_t piece = results_per_piece(std::min(group, std::max<int64_t>(lines.count, 1)));
    for (int64_t at = 0; at < lines.count; at += group) {
      const LineList rows{std::min(group, lines.count - at), lines.source + at, lines.result + at,
                          lines.labels + at};
      for (int64_t o = job_.results.first; o < job_.results.last; o += piece) {
        fold_piece(rows, {o, std::min(o + piece, job_.results.last)});
      }
    }
  }

 private:
  [[nodiscard]] int64_t results_per_piece(int64_t rows) const {
    const AxisShape shape = shape_of(job_.order.problem, kWidth);
    const double elements = real(kColumnBytes) / real(rows * channels_);
    const double fitting = std::min(elements / size_of(source_.values.dtype) / shape.step,
                                    elements / size_of(result_.values.dtype));
    const int64_t most =
        core::saturating_size(std::max(fitting, 6 * (shape.span / shape.step - 1)));
    const int64_t results = job_.results.last - job_.results.first;
    return round_up(ceil_div(results, std::max<int64_t>(results / (most + 1), 1)), 8);
  }

  void fold_piece(const LineList& rows, Range results) {
    static constexpr int64_t kOneLine = 0;
    const Range reach = job_.table.reach(results);
    const int64_t run = channels_ * rows.count;
    const auto columns = [&](Scratch::Use use, const Box& box, Range range) {
      const int64_t bytes = (range.last - range.first) * run * size_of(box.dtype);
      return simd::Operand{box.data ? scratch_[use].reserve(bytes) : nullptr, box.dtype, &kOneLine,
                           run};
    };
    const auto transpose = [&](Direction direction, const Box& box, const int64_t* offsets,
                               Range range, int64_t origin, const simd::Operand& across) {
      const int bytes = size_of(box.dtype);
      simd::transpose({direction, bytes, box.data + (range.first - origin) * channels_ * bytes,
                       std::span(offsets, rows.count), (range.last - range.first) * channels_,
                       across.data, rows.count, scratch_.lookahead()});
    };
    simd::Fold fold{.how = &job_.table.folding(),
                    .windows = job_.table.windows(results),
                    .heads = job_.table.heads(results),
                    .origin = reach.first,
                    .lines = 1,
                    .run = run,
                    .source = columns(Scratch::kColumns, source_.values, reach),
                    .result = columns(Scratch::kFoldedColumns, result_.values, results),
                    .result_labels = columns(Scratch::kColumnLabels, result_.labels, results)};
    transpose(Direction::ToColumns, source_.values, rows.source, reach, origin_, fold.source);
    run_fold(job_, fold, scratch_);
    const int64_t first = job_.results.first;
    transpose(Direction::ToRows, result_.values, rows.result, results, first, fold.result);
    if (result_.labels.data != nullptr) {
      transpose(Direction::ToRows, result_.labels, rows.labels, results, first, fold.result_labels);
    }
  }

  const StageJob& job_;
  const Block& source_;
  const Block& result_;
  Scratch& scratch_;
  int64_t channels_ = result_.size[kChannel];
  int64_t origin_ = job_.table.reach(job_.results).first;
};

}  // namespace

bool can_fold_in_place(const AxisOrder& order, Stage stage, const Box& box, const Sizes& size) {
  if (!order.folds_dtype()) return false;
  if (size[kChannel] >= order.width) return box.has_dense_pixels(size);
  const bool takes_any_row = stage.axis == kWidth;
  return box.has_dense_rows(size) && (takes_any_row || size[kX] * size[kChannel] >= order.width);
}

void run_stage(const StageJob& job, const Block& source, const Block& result, Scratch& scratch) {
  if (job.order.transposes(job.stage, result.size[kChannel])) {
    Transposer(job, source, result, scratch).run();
  } else {
    fold_in_place(job, source, result, scratch);
  }
}

}  // namespace transom::cpu
