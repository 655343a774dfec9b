// The `scatter` kernel: the gradient of any max pooling. Each output is added to the input that its
// index names.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "cpu/axes.hpp"
#include "cpu/box.hpp"
#include "cpu/costs.hpp"
#include "cpu/element.hpp"
#include "cpu/gradient/streaks_simd.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/tiling.hpp"
#include "cpu/wide_sum.hpp"

namespace transom::cpu {
namespace {

// Positions wrap rather than overflow, whatever an index holds.
using Position = std::uint64_t;

template <int kCount>
using Count = std::integral_constant<int, kCount>;

constexpr int64_t kTileBytes = 32 << 10;
constexpr int64_t kMostTileBytes = 192 << 10;
constexpr int64_t kMostTabledTaps = 4096;
// Neighbouring outputs often add to the same input, and would wait for each other. Planes do not.
constexpr int kBundle = 4;
// With so many readers down the height, most outputs name the same input as the one above them.
constexpr int64_t kLongStreak = 6;
constexpr Position kNowhere = Position{1} << 62U;

/// Whether neighbouring windows can share an input.
bool overlaps(const Axis& axis) {
  if (axis.out == 1) return false;
  return slides(axis) ? axis.span() > axis.stride : axis.in % axis.out != 0;
}

/// Whether a gradient adds half-precision values, which takes float32 sums. Where windows do not
/// overlap, their bits can just be copied.
bool adds_halves(const WindowProblem& problem) {
  return size_of(problem.dtype) == 2 && std::ranges::any_of(problem.axes, overlaps);
}

/// Whether streaks are summed before they are added to their input. Without dilation, the outputs
/// of one column that name an input make one streak, so this also keeps the chains of sums short.
bool sums_streaks(const WindowProblem& problem) {
  const int64_t down = most_terms(problem, kHeight);
  const int64_t columns =
      core::saturating_product(most_terms(problem, kDepth), most_terms(problem, kWidth));
  const int64_t plane = volume(result_sizes(problem)) / problem.planes / problem.inner;
  const int64_t row = problem.axes[kWidth].out * problem.inner;
  return problem.index_form == Indices::Flat && problem.dtype != DType::Float64 &&
         problem.axes[kHeight].dilation == 1 && down >= kLongStreak &&
         !is_too_long(down + columns) && row >= float_lanes() && std::max(plane, row) <= INT32_MAX;
}

/// Whether a plane's pixels are evenly spaced, and each of them dense.
bool is_list_of_pixels(const Box& box, const Sizes& size, int64_t pitch) {
  for (const int dim : {kX, kY, kZ}) {
    if (size[dim] > 1 && box.strides[dim] != pitch) return false;
    pitch *= size[dim];
  }
  return box.has_dense_pixels(size);
}

/// The outputs of some planes that read a band of each. Both are dense lists of pixels.
struct Band {
  Box gradients;
  Box indices;
  Box sums;
  const Position* origins;  // What each output's index is counted from, less the band's start.
  int64_t planes;
  int64_t outputs;
  int64_t channels;
  Position pixels;

  [[nodiscard]] int64_t sums_per_plane() const { return static_cast<int64_t>(pixels) * channels; }
};

/// Where an element of a band's outputs is.
struct Output {
  int64_t plane;
  int64_t pixel;
  int64_t channel;
};

/// If T is an integer, it holds bits that are only copied.
template <class T, class Sum, class Index, class Decode>
void scatter_band(const Band band, const Decode& decode) {
  // All targets are found before any is added to, so that no store holds those loads up.
  const auto add = [&]<int kCount>(Count<kCount>, int64_t channels, const auto& output_of) {
    const auto element = [&]<class Element>(const Box& box, Element /*type*/, Output at) {
      return reinterpret_cast<Element*>(box.data) + at.plane * box.strides[kPlane] +
             at.pixel * channels + at.channel;
    };
    std::array<Position, kCount> targets;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) {
      const Output from = output_of(k);
      targets[k] = band.origins[from.pixel] + decode(*element(band.indices, Index{}, from));
    }
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) {
      if (targets[k] >= band.pixels) continue;
      const Output from = output_of(k);
      const T gradient = *element(band.gradients, T{}, from);
      Sum& sum =
          *element(band.sums, Sum{}, {from.plane, static_cast<int64_t>(targets[k]), from.channel});
      if constexpr (std::is_floating_point_v<T>) {
        sum += gradient;
      } else {
        sum = gradient;
      }
    }
  };
  const auto add_run = [&](int64_t count, int64_t channels, const auto& output_of) {
    int64_t at = 0;
    const auto from_here = [&](int k) { return output_of(at + k); };
    for (; at + kBundle <= count; at += kBundle) add(Count<kBundle>(), channels, from_here);
    for (; at < count; ++at) add(Count<1>(), channels, from_here);
  };
  if (band.planes == kBundle) {
    for (int64_t pixel = 0; pixel < band.outputs; ++pixel) {
      add(Count<kBundle>(), 1, [&](int plane) { return Output{plane, pixel, 0}; });
    }
  } else if (band.channels == 1) {
    add_run(band.outputs, 1, [](int64_t pixel) { return Output{0, pixel, 0}; });
  } else {
    for (int64_t pixel = 0; pixel < band.outputs; ++pixel) {
      add_run(band.channels, band.channels, [&](int64_t channel) {
        return Output{0, pixel, channel};
      });
    }
  }
}

/// The same for one plane of flat indices, streak by streak. `outputs` is the band's size.
void scatter_streaks(const Band band, const Sizes& outputs, Scratch& scratch) {
  const int64_t length = outputs[kX] * band.channels;
  auto* const streaks = scratch[Scratch::kPartials].reserve_array<float>(length);
  auto* const ends =
      scratch[Scratch::kColumns].reserve_array<int32_t>(length + simd::kStreakPadding);
  auto* const channels = scratch[Scratch::kColumnLabels].reserve_array<int32_t>(length);
  auto* const sums = reinterpret_cast<float*>(band.sums.data);
  std::fill_n(sums, band.sums_per_plane(), 0.0F);
  if (band.outputs == 0) return;
  std::fill_n(streaks, length, 0.0F);
  for (int64_t x = 0; x < outputs[kX]; ++x)
    std::iota(channels + x * band.channels, channels + (x + 1) * band.channels, 0);
  const Position origin = band.origins[0];
  for (int64_t row = 0; row < outputs[kZ] * outputs[kY]; ++row) {
    const auto* indices = reinterpret_cast<const int64_t*>(band.indices.data) + row * length;
    const int64_t count = simd::extend_streaks(
        {length, reinterpret_cast<const float*>(band.gradients.data) + row * length, indices,
         (row + 1) % outputs[kY] == 0 ? nullptr : indices + length, streaks, ends});
    for (const int32_t at : std::span(ends, count)) {
      const Position target = origin + indices[at];
      const float streak = std::exchange(streaks[at], 0.0F);
      if (target < band.pixels) sums[target * band.channels + channels[at]] += streak;
    }
  }
}

/// A thread owns a band of the input's gradient, and adds to it the outputs that point into it, in
/// their order. So there are no atomics, and the bits do not depend on where the bands are cut.
class Scatter final : public core::Program {
 public:
  explicit Scatter(const WindowProblem& problem)
      : problem_(problem), sizes_(result_sizes(problem)), tile_(sizes_), sum_dtype_(problem.dtype) {
    if (adds_halves(problem)) sum_dtype_ = DType::Float32;
    while (band_axis_ < kWidth && problem.axes[band_axis_].in == 1) ++band_axis_;
    choose_tile();
    if (problem.index_form == Indices::Offsets) {
      offsets_.resize(std::clamp<int64_t>(problem.window_taps(), UINT8_MAX + 1, kMostTabledTaps));
      for (Position tap = 0; tap < offsets_.size(); ++tap) offsets_[tap] = offset_of(tap);
    }
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t cost = problem_.result_elements() + 16 * problem_.source_elements();
    // A band is one range of positions, so only the outermost axis is cut.
    const auto cuttable = [&](Sizes sizes) {
      std::fill(sizes.begin() + dim_of(band_axis_) + 1, sizes.begin() + kChannel, 1);
      return sizes;
    };
    const Tiling tiling(problem_.batch, cuttable(sizes_), cuttable(tile_),
                        threads_for(context, cost));
    share(context, tiling.count(), cost, [&](int64_t first, int64_t last) {
      Scratch scratch;
      Region last_tile;
      for (int64_t at = first; at < last; ++at) {
        Region tile = tiling.region(at);
        const int dim = dim_of(band_axis_);
        std::copy(sizes_.begin() + dim + 1, sizes_.begin() + kChannel, tile.size.begin() + dim + 1);
        const Region outputs = readers_of(tile);
        auto* origins = scratch[Scratch::kOrigins].reserve_array<Position>(pixels_in(outputs.size));
        if (tile.first[dim] != last_tile.first[dim] || tile.size[dim] != last_tile.size[dim]) {
          find_origins(tile, outputs, origins);
        }
        fill(tile, outputs, origins, operands_of(problem_, buffers, tiling.item(at)), scratch);
        last_tile = tile;
      }
    });
  }

  [[nodiscard]] std::size_t table_bytes() const override { return heap_bytes(offsets_); }

 private:
  static int64_t pixels_in(const Sizes& size) { return size[kZ] * size[kY] * size[kX]; }

  void choose_tile() {
    const auto shrink = [&](int dim, int64_t budget, int64_t least) {
      const int64_t slice = volume(tile_) / tile_[dim] * size_of(sum_dtype_) * (is_wide_ ? 2 : 1);
      tile_[dim] = std::min(round_up(budget / slice + 1, least), tile_[dim]);
    };
    // Planes that are adjacent in a tensor are transposed together.
    shrink(kPlane, kTileBytes, problem_.result.plane == 1 || problem_.indices.plane == 1 ? 32 : 1);
    // Outputs that straddle a cut are read twice.
    const Axis& axis = problem_.axes[band_axis_];
    const int64_t step = std::clamp<int64_t>(std::max(axis.stride, axis.span()), 1, axis.in);
    // Wide sums lie in scratch memory, where a tall band costs more than that.
    const int64_t spans = is_wide_ ? 3 : 8;
    // Padding moves the windows off the cuts, even if they do not overlap.
    const bool straddles = overlaps(axis) || axis.pad_before > 0;
    shrink(dim_of(band_axis_), kTileBytes,
           straddles ? spans * std::min(axis.span(), axis.in) : step);
    // Parts of pixels go through scratch memory, which pays only if the sums need it anyway.
    const bool is_in_place =
        sum_dtype_ == problem_.dtype && problem_.has_dense_rows(problem_.result);
    if (!is_in_place) shrink(kChannel, kMostTileBytes, 32);
  }

  /// How far a window's tap is from its first, in the plane.
  [[nodiscard]] Position offset_of(Position tap) const {
    Position offset = 0;
    Position radix = 1;
    for (int at = kWidth; at >= kDepth; --at) {
      const Axis& axis = problem_.axes[at];
      if (axis.taps > 1)
        offset += std::exchange(tap, tap / axis.taps) % axis.taps * axis.dilation * radix;
      radix *= axis.in;
    }
    return tap == 0 ? offset : kNowhere;
  }

  [[nodiscard]] Region readers_of(const Region& tile) const {
    Region outputs = tile;
    for (int axis = 0; axis < 3; ++axis) outputs.size[dim_of(axis)] = problem_.axes[axis].out;
    const int dim = dim_of(band_axis_);
    const Axis& axis = problem_.axes[band_axis_];
    outputs.first[dim] = core::readers(axis, tile.first[dim]).first;
    outputs.size[dim] =
        core::readers(axis, tile.first[dim] + tile.size[dim] - 1).last - outputs.first[dim];
    return outputs;
  }

  void find_origins(const Region& tile, const Region& outputs, Position* origins) const {
    const auto origin = [&](int at, int64_t step) -> Position {
      const Axis& axis = problem_.axes[at];
      const int64_t o = outputs.first[dim_of(at)] + step;
      const int64_t start = origin_of(axis, o);
      return (problem_.index_form == Indices::Flat ? 0 : start) - tile.first[dim_of(at)];
    };
    const int64_t columns = outputs.size[kX];
    // Flat indices all have the same origin, and streaks read only the first.
    const int64_t rows =
        std::min(outputs.size[kZ] * outputs.size[kY], sums_streaks_ ? 1 : INT64_MAX);
    if (rows == 0) return;
    for (int64_t x = 0; x < columns; ++x) origins[x] = origin(kWidth, x);
    // The first row holds the columns' origins until last.
    for (int64_t row = rows - 1; row >= 0; --row) {
      const Position start = (origin(kDepth, row / outputs.size[kY]) * sizes_[kY] +
                              origin(kHeight, row % outputs.size[kY])) *
                             sizes_[kX];
      for (int64_t x = 0; x < columns; ++x) origins[row * columns + x] = origins[x] + start;
    }
  }

  void fill(const Region& tile, const Region& outputs, const Position* origins,
            const Operands& operands, Scratch& scratch) const {
    const int64_t channels = tile.size[kChannel];
    const auto dense = [&](const Box& box, DType dtype, const Sizes& size, int use) {
      const bool serves = box.dtype == dtype && is_list_of_pixels(box, size, channels);
      return serves ? box : allocate_box(scratch[use], dtype, size, size[kX] * channels);
    };
    const auto dense_copy = [&](const Box& whole, DType dtype, int use) {
      const Box part = whole.from(outputs.first);
      const Box copy = dense(part, dtype, outputs.size, use);
      if (copy.data != part.data) copy_box(part, copy, outputs.size, scratch);
      return copy;
    };
    const Box gradients = dense_copy(operands.source, sum_dtype_, Scratch::kValues);
    const Box indices = dense_copy(operands.indices, problem_.index_dtype, Scratch::kLabels);
    const Box result = operands.result.from(tile.first);
    const Box sums = dense(result, sum_dtype_, tile.size, Scratch::kOtherValues);
    const int64_t pixels = pixels_in(tile.size);
    for (int64_t plane = 0; plane < tile.size[kPlane];) {
      const bool bundles = channels == 1 && !sums_streaks_ && plane + kBundle <= tile.size[kPlane];
      const int64_t planes = bundles ? kBundle : 1;
      const Sizes at{plane, 0, 0, 0, 0};
      const Band band{gradients.from(at),
                      indices.from(at),
                      sums.from(at),
                      origins,
                      planes,
                      pixels_in(outputs.size),
                      channels,
                      static_cast<Position>(pixels)};
      dispatch_floating(sum_dtype_, [&]<class T>(T) {
        if constexpr (kIsHalf<T>) {
          scatter_in_place<std::uint16_t>(band);
        } else if (sums_streaks_) {
          scatter_streaks(band, outputs.size, scratch);
        } else {
          is_wide_ ? scatter_widely<T>(band, scratch) : scatter_in_place<T>(band);
        }
      });
      plane += planes;
    }
    if (sums.data != result.data) copy_box(sums, result, tile.size, scratch);
  }

  template <class T>
  void scatter_in_place(const Band& band) const {
    for (int64_t plane = 0; plane < band.planes; ++plane) {
      std::memset(band.sums.from({plane, 0, 0, 0, 0}).data, 0, band.sums_per_plane() * sizeof(T));
    }
    scatter<T, T>(band);
  }

  template <class T>
  void scatter_widely(const Band& band, Scratch& scratch) const {
    const int64_t count = band.sums_per_plane();
    auto* const sums = scratch[Scratch::kPartials].reserve_array<WideSum<T>>(band.planes * count);
    std::uninitialized_value_construct_n(sums, band.planes * count);
    Band wide = band;
    wide.sums = view_of(sums, DType::Float64, {count});
    scatter<T, WideSum<T>>(wide);
    for (int64_t plane = 0; plane < band.planes; ++plane) {
      std::transform(sums + plane * count, sums + (plane + 1) * count,
                     reinterpret_cast<T*>(band.sums.from({plane, 0, 0, 0, 0}).data),
                     [](WideSum<T> sum) { return static_cast<T>(sum); });
    }
  }

  template <class T, class Sum>
  void scatter(const Band& band) const {
    if (problem_.index_form == Indices::Flat) {
      return scatter_band<T, Sum, Position>(band, [](Position index) { return index; });
    }
    dispatch_size(size_of(problem_.index_dtype), [&]<class Index>(Index) {
      scatter_band<T, Sum, Index>(band, [this, table = std::span(offsets_)](Index tap) {
        return sizeof(Index) == 1 || tap < table.size() ? table[tap] : offset_of(tap);
      });
    });
  }

  WindowProblem problem_;
  Sizes sizes_;
  Sizes tile_;
  DType sum_dtype_;
  bool sums_streaks_ = sums_streaks(problem_);
  // Whether so many outputs can point at one input that it takes a WideSum.
  bool is_wide_ = !sums_streaks_ && is_too_long(most_terms(problem_, kDepth, kWidth));
  int band_axis_ = kDepth;
  std::vector<Position> offsets_;  // Of the first taps, and of any that a byte can name.
};

Estimate estimate(const WindowProblem& problem) {
  if (!problem.is_backward()) return Estimate::declined("it is not a gradient");
  const Costs& cost = costs();
  const double outputs = real(problem.source_elements());
  // The outputs of one channel share their origins with all others.
  const double origins = outputs / real(problem.batch * problem.planes * problem.inner);
  const double per_vector = adds_halves(problem) ? cost.scatter_half_vector : cost.scatter_vector;
  return Estimate::timed((outputs + origins) * cost.scatter_output +
                         vectors_in(problem.result_elements()) * per_vector);
}

}  // namespace

core::Kernel scatter_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Scatter>>("scatter",
                                                                         {Reduction::Max});
}

}  // namespace transom::cpu
