// Orders the two passes of `resample`, cuts rows into strips, and takes bands through the passes.
#include "cpu/resize/resampler.hpp"

#include <algorithm>
#include <bit>

#include "core/check.hpp"
#include "cpu/runtime/simd_target.hpp"
#include "cpu/simd/move.hpp"

namespace transom::cpu {
namespace {

using Method = simd::FilterAcross::Method;

constexpr int64_t kFewestGroupRows = simd::FilterAcross::kRowsAtOnce;
constexpr int64_t kMostGroupRows = 28;
// Short rows go through a pass in larger groups, which spreads the cost of starting it.
constexpr int64_t kGroupBytes = 8 << 10;
constexpr int64_t kShortRowBytes = 2 << 10;
constexpr float kOne = 1;
// Strips take turns within this much of the result, which a page fault has just put in the cache.
constexpr int64_t kBandBytes = 1 << 20;
constexpr int64_t kFewestBandRows = 16;
// A source sheet of this size will have left the cache by the time that its rows are read again.
constexpr int64_t kLargeSheetBytes = 8 << 20;

/// Windows that name each row of a group in turn.
constexpr auto kEachRow = [] {
  std::array<AxisWindow, kMostGroupRows> windows{};
  for (int row = 0; row < kMostGroupRows; ++row) windows[row] = {.start = row};
  return windows;
}();

int64_t length_of(Range range) { return range.last - range.first; }

DType lanes_of(const WindowProblem& problem) {
  return problem.is_fixed_point() ? DType::UInt8 : DType::Float32;
}

const float* floats_of(const AxisTable& table) {
  return static_cast<const float*>(table.weight_data());
}

/// Numbers the source positions anew, leaving out those that no result reads. Returns each one
/// that is left, as a window of one tap whose weight is the first of a list.
std::vector<AxisWindow> close_gaps(AxisTable& table) {
  std::vector<AxisWindow> read;
  int64_t next = 0;
  for (AxisWindow& each : table.windows) {
    for (next = std::max(next, each.start); next < each.start + each.count; ++next) {
      read.push_back({.start = next});
    }
    each.start -= next - std::ssize(read);
  }
  return read;
}

/// An odd number of cache lines, so that the rows do not compete for the same sets.
int64_t pitch_for(int64_t bytes) { return (ceil_div<int64_t>(bytes, 64) | 1) * 64; }

}  // namespace

bool has_wide_pixels(const WindowProblem& problem) {
  return !problem.is_fixed_point() &&
         problem.inner * size_of(DType::Float32) >= simd::vector_bytes();
}

/// One strip of some rows of a sheet.
class Resampler::Band {
 public:
  Band(const Resampler& plan, const Strip& strip, const std::byte* source, std::byte* result,
       int64_t z, std::byte* memory, bool streams)
      : plan_(plan) {
    const WindowProblem& problem = plan.problem_;
    const int64_t element = size_of(problem.dtype);
    const AxisWindow& sheets = plan.sheets_.windows[z];
    const auto rows_of = [&](const std::byte* plane, const core::Strides& strides, int64_t sheet,
                             Range columns) {
      return simd::FilterRows{
          const_cast<std::byte*>(plane) + (sheet * strides.axis[kDepth] + columns.first) * element,
          strides.axis[kHeight] * element};
    };
    const simd::FilterRows staging{memory, plan.staging_pitch_};
    const simd::FilterRows cache{memory + plan.group_rows_ * staging.pitch, plan.line_pitch_,
                                 plan.cached_lines_ - 1};

    stage_.source = rows_of(source, problem.source, sheets.start, strip.source);
    stage_.result = staging;
    stage_.rows_ahead = plan.rows_ahead_;
    stage_.weights = plan.caches_lines_ ? &kOne : plan.rows_.weight_data();
    stage_.length = length_of(strip.source);
    stage_.sheet_pitch = problem.source.axis[kDepth] * element;
    if (plan.stages_) {
      stage_.sheet_weights = {floats_of(plan.sheets_) + sheets.weights,
                              static_cast<std::size_t>(sheets.count)};
    }

    finish_.source = cache;
    finish_.result = rows_of(result, problem.result, z, strip.result);
    finish_.weights = plan.rows_.weight_data();
    finish_.shift = fraction_bits(problem.axes[kHeight]);
    finish_.length = length_of(strip.result);
    finish_.streams = streams;
    finish_.sheet_weights = {&kOne, 1};

    across_.source = plan.stages_ ? staging : stage_.source;
    across_.result = plan.caches_lines_ ? cache : finish_.result;
    across_.weights = plan.rows_.weight_data();
    across_.shift = fraction_bits(problem.axes[kWidth]);
    across_.streams = streams && !plan.caches_lines_;
    across_.source_origin = strip.source.first;
    across_.result_origin = strip.result.first;
    across_.result_length = plan.result_length_;
    across_.first = strip.units.first;
    across_.last = strip.units.last;
    if (plan.steps_) across_.steps = plan.steps_->steps();
    across_.pixels = {plan.columns_.windows.data(), floats_of(plan.columns_), problem.inner};
  }

  void fill_directly(Range rows) {
    while (rows.first < rows.last) filter_group(plan_.rows_.windows, rows);
  }

  void fill_through_cache(Range rows) {
    const std::span<const AxisWindow> windows = plan_.rows_.windows;
    const auto end_of = [&](int64_t y) { return windows[y].start + windows[y].count; };
    Range unfiltered{windows[rows.first].start, end_of(rows.last - 1)};
    for (int64_t y = rows.first; y < rows.last;) {
      filter_group(plan_.line_sources_, unfiltered);
      finish_.first_row = y;
      while (y < rows.last && end_of(y) <= unfiltered.first) ++y;
      finish_.windows = windows.subspan(finish_.first_row, y - finish_.first_row);
      plan_.finish_(finish_);
    }
  }

 private:
  /// Filters the first few of `rows` across, and takes them off the range.
  void filter_group(std::span<const AxisWindow> windows, Range& rows) {
    const int64_t count = std::min(length_of(rows), plan_.group_rows_);
    stage_.windows = windows.subspan(rows.first, count);
    fetch_after(stage_.windows.back());
    if (plan_.stages_) plan_.stage_(stage_);
    across_.windows = plan_.stages_ ? std::span(kEachRow).first(count) : stage_.windows;
    across_.first_row = rows.first;
    plan_.across_(across_);
    rows.first += count;
  }

  /// The processor does not foresee reads that hop between short rows. After the last rows of a
  /// plane come the first of the next.
  void fetch_after(const AxisWindow& last) const {
    const auto next =
        reinterpret_cast<std::uintptr_t>(stage_.source.at<std::byte>(last.start + last.count));
    for (int64_t at = 0; at < plan_.fetched_bytes_; at += 64) simd::Lookahead::fetch(next + at);
  }

  const Resampler& plan_;
  simd::FilterDown stage_{};
  simd::FilterAcross across_{};
  simd::FilterDown finish_{};
};

Resampler::Resampler(const WindowProblem& problem, int64_t budget_bytes)
    : Resampler(problem, budget_bytes, {problem, kHeight}, {problem, kWidth},
                {problem.inner, problem.source_size(kWidth) * problem.inner}) {}

Resampler::Resampler(const WindowProblem& problem, int64_t budget_bytes, AxisTable rows,
                     AxisTable columns, const SourcePixels& source)
    : problem_(problem),
      source_length_(source.length),
      result_length_(std::ssize(columns.windows) * problem.inner),
      sheets_(problem, kDepth),
      rows_(std::move(rows)),
      columns_(std::move(columns)) {
  if (!has_wide_pixels(problem)) {
    // A turn takes two taps of uint8.
    const int turns = problem.is_fixed_point() && columns_.most_taps() <= 2 ? 1 : 2;
    steps_.emplace(columns_, problem.inner, source, turns);
  }
  choose_order();
  const DType lanes = lanes_of(problem);
  const int64_t row_bytes = std::max(source_length_, result_length_) * size_of(lanes);
  group_rows_ = std::min(round_up(kGroupBytes / row_bytes + 1, kFewestGroupRows), kMostGroupRows);
  if (caches_lines_) {
    line_sources_ = close_gaps(rows_);
    cached_lines_ =
        static_cast<int64_t>(std::bit_ceil<std::uint64_t>(rows_.most_taps() + group_rows_ - 1));
  }
  const int64_t source_bytes = source_length_ * size_of(problem.dtype);
  const bool is_unbroken = problem.source.axis[kHeight] == source_length_;
  if (source_bytes <= kShortRowBytes && is_unbroken && moves_more_than(problem, kCachedBytes)) {
    fetched_bytes_ = group_rows_ * source_bytes;
  }
  stage_ = simd::filter_down(problem.dtype, lanes);
  across_ = simd::filter_across(stages_ ? lanes : problem.dtype,
                                caches_lines_ ? lanes : problem.dtype, method_);
  finish_ = simd::filter_down(lanes, problem.dtype);
  cut_strips(budget_bytes);
}

/// Counts the vectors that each order loads and stores.
void Resampler::choose_order() {
  const int64_t width = simd::vector_bytes() / size_of(lanes_of(problem_));
  const int64_t source = ceil_div(source_length_, width);
  const int64_t result = ceil_div(result_length_, width);
  const int64_t across =
      result +
      (steps_ ? 2 * steps_->size() : columns_.total_taps() * ceil_div(problem_.inner, width));
  const int64_t height = std::ssize(rows_.windows);
  const bool sums_sheets = !problem_.axes[kDepth].copies();
  const int64_t depth = ceil_div<int64_t>(sheets_.total_taps(), std::ssize(sheets_.windows));
  const bool takes_pairs =
      steps_ && !sums_sheets && rows_.fewest_taps() > 0 && rows_.most_taps() <= 2;
  const int64_t rows_read = std::min(problem_.source_size(kHeight), rows_.total_taps());
  const bool is_large = rows_read * source_length_ * size_of(problem_.dtype) > kLargeSheetBytes;

  // Rows of wide pixels are long, so reading them once is worth more than the count shows.
  const int64_t loads = depth * rows_.total_taps() * (is_large && !steps_ ? 2 : 1);
  const int64_t summing = takes_pairs ? height * 2 * steps_->size() : (loads + height) * source;
  const int64_t direct = summing + height * across;
  const int64_t cached = rows_read * (across + (sums_sheets ? (depth + 1) * source : 0)) +
                         (rows_.total_taps() + height) * result;
  caches_lines_ = problem_.is_fixed_point() || cached < direct;
  stages_ = sums_sheets || !(caches_lines_ || takes_pairs);
  cost_ = (caches_lines_ ? cached : direct) * simd::vector_bytes() / 16;
  rows_ahead_ = caches_lines_ || !steps_ ? 0 : rows_read / height;
  if (!steps_) {
    method_ = Method::Pixels;
  } else if (steps_->turns() == 1) {
    method_ = Method::ShortSteps;
  } else if (!caches_lines_ && takes_pairs) {
    method_ = Method::StepsOnPairs;
  }
}

void Resampler::cut_strips(int64_t budget_bytes) {
  const int64_t lane = size_of(lanes_of(problem_));
  const int64_t unit = steps_ ? steps_->unit_length() : problem_.inner;
  const int64_t units = ceil_div(result_length_, unit);
  const int64_t bytes =
      ((stages_ ? group_rows_ * source_length_ : 0) + cached_lines_ * result_length_) * lane;
  // A strip reads again what its neighbour's windows share with its own, so it spans several.
  const int64_t fewest = 4 * columns_.most_taps() * units / problem_.source_size(kWidth);
  const int64_t each = std::max(ceil_div(units, bytes / budget_bytes + 1), fewest);
  for (int64_t first = 0; first < units; first += each) {
    Strip strip{{first, std::min(first + each, units)}, {}, {}};
    strip.result = {std::min(first * unit, result_length_ - unit),
                    std::min(strip.units.last * unit, result_length_)};
    if (steps_) {
      strip.source = steps_->reach(strip.units);
    } else {
      const AxisWindow& last = columns_.windows[strip.units.last - 1];
      // Not empty, even if a gradient has no terms here.
      const int64_t start = std::min(columns_.windows[first].start * unit, source_length_ - unit);
      strip.source = {start, std::max((last.start + last.count) * unit, start + unit)};
    }
    const int64_t staged = stages_ ? length_of(strip.source) : 0;
    staging_pitch_ = std::max(staging_pitch_, pitch_for(staged * lane));
    line_pitch_ = std::max(line_pitch_, pitch_for(length_of(strip.result) * lane));
    strips_.push_back(strip);
  }
  const int64_t height = std::ssize(rows_.windows);
  const int64_t rows = kBandBytes / (result_length_ * size_of(problem_.dtype));
  // Likewise a band, whose line cache starts empty.
  const int64_t fewest_rows = 8 * rows_.most_taps() * height / problem_.source_size(kHeight);
  band_rows_ = strips_.size() == 1
                   ? height
                   : round_up(std::max({rows, kFewestBandRows, fewest_rows}), group_rows_);
}

void Resampler::run(const std::byte* source, std::byte* result, int64_t z, Range rows, bool streams,
                    Scratch& scratch) const {
  std::byte* memory =
      scratch[Scratch::kValues].reserve(group_rows_ * staging_pitch_ + cached_lines_ * line_pitch_);
  for (int64_t top = rows.first; top < rows.last; top += band_rows_) {
    const Range some{top, std::min(top + band_rows_, rows.last)};
    for (const Strip& strip : strips_) {
      Band band(*this, strip, source, result, z, memory, streams);
      caches_lines_ ? band.fill_through_cache(some) : band.fill_directly(some);
    }
  }
  if (streams) simd::flush_streams();
}

std::string Resampler::describe() const {
  return core::concat(caches_lines_ ? "across, down" : "down, across", "; ", strips_.size(),
                      " strips");
}

}  // namespace transom::cpu
