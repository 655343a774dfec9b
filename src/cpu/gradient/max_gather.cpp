// The `max_gather` kernel: the gradient of max pooling by small windows, in one pass over their
// one-byte offsets. Each input adds the outputs whose offsets name it.
#include "cpu/gradient/max_gather_simd.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {
namespace {

using simd::Tap;

// Rows are listed this many at a time, which spreads the cost of starting the SIMD routine.
constexpr int64_t kListedRows = 64;
constexpr int64_t kMostTableEntries = 1 << 15;
constexpr int64_t kMostCopiedElements = 1 << 21;

/// For the first few inputs along an axis, the taps that land on each, in the outputs' order.
class ReaderTable {
 public:
  /// `unit` is the elements from one output to the next. Without `clips`, outputs go on for ever.
  ReaderTable(const WindowProblem& problem, int axis_number, int64_t inputs, int64_t unit,
              bool clips) {
    const Axis& axis = problem.axes[axis_number];
    const int64_t radix = label_radix(problem, axis_number);
    taps_.reserve(inputs * axis.taps);  // So that the lists stay valid.
    for (int64_t i = 0; i < inputs; ++i) {
      const std::size_t first = taps_.size();
      for (int64_t t = axis.taps - 1; t >= 0; --t) {
        const int64_t origin = i + axis.pad_before - t * axis.dilation;
        const int64_t o = origin / axis.stride;
        if (origin % axis.stride == 0 && (!clips || (o >= 0 && o < axis.out)))
          taps_.push_back({o * unit, static_cast<int32_t>(t * radix)});
      }
      lists_.push_back(std::span(taps_).subspan(first));
    }
  }
  ReaderTable(const ReaderTable&) = delete;
  ReaderTable& operator=(const ReaderTable&) = delete;

  [[nodiscard]] std::span<const std::span<const Tap>> lists() const { return lists_; }

  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(taps_, lists_); }

 private:
  std::vector<Tap> taps_;
  std::vector<std::span<const Tap>> lists_;
};

/// The outputs that the taps of a row's inputs land on, those that do not exist included.
Range reach_of(const Axis& axis) {
  return {-std::max<int64_t>(axis.span() - 1 - axis.pad_before, 0) / axis.stride,
          std::max((axis.in - 1 + axis.pad_before) / axis.stride + 1, axis.out)};
}

class MaxGather final : public core::Program {
 public:
  explicit MaxGather(const WindowProblem& problem)
      : problem_(problem),
        sheets_(problem, kDepth, problem.axes[kDepth].in, problem.source.axis[kDepth], true),
        rows_(problem, kHeight, problem.axes[kHeight].in, problem.source.axis[kHeight], true),
        phases_(problem, kWidth, width_.stride, problem.inner, false),
        reach_{reach_of(width_).first * problem.inner, reach_of(width_).last * problem.inner},
        outside_(reach_.last - reach_.first, simd::kNoOffset) {
    std::fill_n(outside_.begin() - reach_.first, width_.out * problem.inner, 0);
    const int64_t furthest = (width_.stride - 1 + width_.pad_before) / width_.stride;
    inside_ = {-reach_.first, (width_.out - furthest) * problem.inner};
    const Range item = source_range_of(problem);
    in_place_ = {item.first - reach_.first, item.last - reach_.last + 1};
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t rows = problem_.planes * problem_.axes[kDepth].in * problem_.axes[kHeight].in;
    const int64_t cost =
        problem_.result_elements() + problem_.source_elements() * problem_.window_taps();
    share_groups(context, problem_.batch, rows, cost,
                 [&](int64_t item, Range some, Scratch& scratch) {
                   fill(operands_of(problem_, buffers, item), some, scratch);
                 });
  }

  [[nodiscard]] std::size_t table_bytes() const override {
    return heap_bytes(sheets_, rows_, phases_, outside_);
  }

 private:
  /// `rows` count on through the sheets and planes of one item.
  void fill(const Operands operands, Range rows, Scratch& scratch) const {
    const auto sheets = sheets_.lists();
    const auto rows_of_sheet = rows_.lists();
    const int64_t element = size_of(problem_.dtype);
    auto* const readers = scratch[Scratch::kSheets].reserve_array<simd::MaxGather::Reader>(
        kListedRows * problem_.window_taps() / width_.taps);
    std::array<simd::MaxGather::Row, kListedRows> listed;
    std::size_t count = 0;
    simd::MaxGather::Reader* next = readers;
    int64_t y = rows.first % std::ssize(rows_of_sheet);
    int64_t z = rows.first / std::ssize(rows_of_sheet) % std::ssize(sheets);
    int64_t plane = rows.first / std::ssize(rows_of_sheet) / std::ssize(sheets);
    for (int64_t left = rows.last - rows.first; left > 0; --left) {
      simd::MaxGather::Reader* const first = next;
      bool is_in_place = true;
      for (const Tap& sheet : sheets[z]) {
        for (const Tap& row : rows_of_sheet[y]) {
          const int64_t at = plane * problem_.source.plane + sheet.offset + row.offset;
          is_in_place &= at >= in_place_.first && at < in_place_.last;
          *next++ = {operands.source.data + at * element,
                     reinterpret_cast<const std::uint8_t*>(operands.indices.data) + at,
                     sheet.label + row.label};
        }
      }
      const Sizes& strides = operands.result.strides;
      const int64_t to = plane * strides[kPlane] + z * strides[kZ] + y * strides[kY];
      listed[count++] = {operands.result.data + to * element, {first, next}};
      if (!is_in_place) move_to_scratch({first, next}, scratch);
      if (!is_in_place || count == listed.size() || left == 1) {
        gather({listed.data(), std::exchange(count, 0)});
        next = readers;
      }
      if (++y == std::ssize(rows_of_sheet)) y = 0, ++z;
      if (z == std::ssize(sheets)) z = 0, ++plane;
    }
  }

  /// Taps read past the ends of their rows, which at the ends of the tensor they must not.
  void move_to_scratch(std::span<simd::MaxGather::Reader> readers, Scratch& scratch) const {
    const int64_t element = size_of(problem_.dtype);
    const int64_t length = width_.out * problem_.inner;
    const int64_t room = std::ssize(readers) * std::ssize(outside_);
    std::byte* const gradients = scratch[Scratch::kValues].reserve(room * element);
    auto* const offsets = scratch[Scratch::kLabels].reserve_array<std::uint8_t>(room);
    int64_t at = -reach_.first;
    for (simd::MaxGather::Reader& reader : readers) {
      std::memcpy(gradients + at * element, reader.gradients, length * element);
      std::memcpy(offsets + at, reader.offsets, length);
      reader = {gradients + at * element, offsets + at, reader.label};
      at += std::ssize(outside_);
    }
  }

  void gather(std::span<const simd::MaxGather::Row> rows) const {
    // At a stride of 1, a row is as good as one pixel.
    const int64_t pixels = width_.stride == 1 ? 1 : width_.in;
    simd::max_gather({.dtype = problem_.dtype,
                      .rows = rows,
                      .phases = phases_.lists(),
                      .pixels = pixels,
                      .inner = width_.in / pixels * problem_.inner,
                      .outside = outside_.data() - reach_.first,
                      .inside = inside_});
  }

  WindowProblem problem_;
  Axis width_ = problem_.axes[kWidth];
  ReaderTable sheets_;
  ReaderTable rows_;
  ReaderTable phases_;
  Range reach_;  // In elements, from the start of a row of outputs.
  std::vector<std::uint8_t> outside_;
  Range inside_{};
  Range in_place_{};  // Where a row may start, for its reach to lie in the tensor.
};

/// `run` is the inputs of a row that take the same taps together.
double nanoseconds(const WindowProblem& problem, int64_t run) {
  const Costs& cost = costs();
  const auto taps_on_input = [&](int axis) {
    const Axis& along = problem.axes[axis];
    return real(along.taps) * real(along.out) / real(along.in);
  };
  const double readers = taps_on_input(kDepth) * taps_on_input(kHeight);
  const double each =
      readers * taps_on_input(kWidth) * cost.max_gather_tap + cost.max_gather_vector;
  const double inputs = real(problem.result_elements());
  const double rows = inputs / real(problem.result_size(kWidth) * problem.inner);
  // Starting on a run costs about as much as one of its vectors.
  return inputs / real(run) * (gathered_vectors(run) + 1) * each +
         rows * (readers * cost.max_gather_reader + cost.max_gather_row);
}

Estimate estimate(const WindowProblem& problem) {
  if (const auto refusal = decline_unless_float_pooling(problem)) return *refusal;
  if (reducer_of(problem) != simd::Reducer::Match || problem.index_form != Indices::Offsets ||
      problem.index_dtype != DType::UInt8 || problem.window_taps() > simd::kNoOffset ||
      !std::ranges::all_of(problem.axes, slides)) {
    return Estimate::declined(
        "it is not the gradient of small sliding windows, from their offsets");
  }
  if (!problem.has_dense_rows() || problem.source != problem.indices) {
    return Estimate::declined("its rows have gaps, or the offsets lie differently");
  }
  const auto& [depth, height, width] = problem.axes;
  const int64_t run = width.stride == 1                         ? width.in * problem.inner
                      : width.stride == 2 && problem.inner == 1 ? width.in / 2
                                                                : problem.inner;
  if (run < float_lanes()) return Estimate::declined("too few adjacent inputs have the same taps");
  const Range reach = reach_of(width);
  const int64_t readers = depth.taps * height.taps;
  if (std::max({depth.in * depth.taps, height.in * height.taps, width.stride * width.taps}) >
          kMostTableEntries ||
      (reach.last - reach.first) * readers > kMostCopiedElements / problem.inner) {
    return Estimate::declined("its tables would be too large");
  }
  return Estimate::timed(nanoseconds(problem, run));
}

}  // namespace

core::Kernel max_gather_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<MaxGather>>("max_gather",
                                                                           {Reduction::Max});
}

}  // namespace transom::cpu
