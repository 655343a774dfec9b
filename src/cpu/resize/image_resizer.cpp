// Filtered images take the passes of `resample`, whose table across also picks the channels and
// mirrors. The others take the pipeline of `separable`.
#include "cpu/resize/image_resizer.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "cpu/separable/pipeline.hpp"
#include "cpu/separable/tile_size.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

using core::Image;

constexpr int64_t kTileBudget = 64 << 10;
constexpr int64_t kStripBudget = 256 << 10;

/// The whole resize of `inner` adjacent channels.
WindowProblem resize_of(const Image& image, int64_t inner) {
  WindowProblem problem;
  problem.reduction = image.columns.pools() ? Reduction::Average : Reduction::Resize;
  problem.dtype = DType::UInt8;
  problem.inner = inner;
  problem.axes = {Axis{}, image.rows, image.columns};
  problem.source = {0, 0, {0, image.row_stride, image.column_stride}, 1};
  problem.result = {0, 0, {0, image.region.width * inner, inner}, 1};
  return problem;
}

/// From a row's first byte to its last.
int64_t row_bytes(const Image& image) {
  return (image.columns.in - 1) * std::abs(image.column_stride) + 1 +
         (image.is_interleaved() ? image.last_channel_offset() : 0);
}

bool suits_resample(const Image& image, int64_t channels) {
  constexpr int64_t kWidestPixel = 8;
  constexpr double kMostTerms = 1 << 22;  // In the table across, and in the cached lines.
  const int64_t result = image.region.width * (image.is_interleaved() ? channels : 1);
  const int64_t step = std::abs(image.column_stride);
  if (image.columns.pools() || image.columns.picks() || step == 0 || step > kWidestPixel)
    return false;
  const int64_t longest = std::max({result, row_bytes(image) / 4, image.rows.out});
  return std::min(result, row_bytes(image)) >= simd::vector_bytes() &&
         real(std::max(image.columns.taps, image.rows.taps)) * real(longest) <= kMostTerms;
}

/// Makes a table read a row that lies backwards in memory.
void mirror_source(AxisTable& table, int64_t size) {
  auto& weights = std::get<std::vector<std::int16_t>>(table.weights);
  for (AxisWindow& window : table.windows) {
    window.start = size - window.start - window.count;
    std::ranges::reverse(std::span(weights).subspan(window.weights, window.count));
  }
}

/// All but its address, and its place in the result.
auto geometry_of(const Image& image, Range rows) {
  return std::tuple(image.channel_offsets, image.row_stride, image.column_stride, image.rows.in,
                    image.rows.out, image.columns.in, image.columns.out, image.top, image.left,
                    image.region.width, image.flips, rows.first, rows.last);
}

void run_pipeline(const Image& image, const std::uint8_t* data, int64_t inner, Range rows,
                  Box pixels, Scratch& scratch) {
  if (image.flips) {
    pixels = pixels.from({0, 0, 0, image.region.width - 1, 0});
    pixels.strides[kX] *= -1;
  }
  const AxisOrder order = plan_axis_order(resize_of(image, inner));
  const Region crop{{0, 0, image.top + rows.first, image.left, 0},
                    {1, 1, rows.last - rows.first, image.region.width, inner}};
  StageTables tables;
  for (int stage = 0; stage < order.stages.size(); ++stage) {
    tables[stage].emplace(order, stage, crop.range(order.stages[stage].axis));
  }
  const Box source = operands_of(order.problem, {.source = data, .result = pixels.data}, 0).source;
  Pipeline pipeline(order, tables, scratch);
  const Tiling tiling(1, crop.size, choose_tile(order, crop.size, kTileBudget), 1);
  const auto in_image = [&](Region tile) {
    for (const int dim : {kY, kX}) tile.first[dim] += crop.first[dim];
    return tile;
  };
  for (int64_t at = 0; at < tiling.count(); ++at) {
    const Region tile = tiling.region(at);
    const Region next = in_image(tiling.region(std::min(at + 1, tiling.count() - 1)));
    pipeline.run(in_image(tile), &next, {source, pixels.from(tile.first), {}});
  }
}

}  // namespace

Box ImageResizer::resize(const Image& image, Range rows, Scratch& scratch) {
  const bool resamples = suits_resample(image, channels_);
  bool is_together = image.is_interleaved();
  for (int c = 0; c < channels_ && !resamples; ++c) is_together &= image.channel_offsets[c] == c;
  const int64_t width = image.region.width;
  const int64_t plane = (rows.last - rows.first) * width;
  const Box pixels{
      scratch[Scratch::kPixels].reserve(plane * channels_), DType::UInt8,
      is_together ? Sizes{0, 0, width * channels_, channels_, 1} : Sizes{0, 0, width, 1, plane}};
  if (resamples) {
    resample(image, rows, pixels, scratch);
    return pixels;
  }
  const int64_t inner = is_together ? channels_ : 1;
  for (int64_t c = 0; c < channels_; c += inner) {
    run_pipeline(image, image.data + image.channel_offsets[c], inner, rows,
                 pixels.from({0, 0, 0, 0, c}), scratch);
  }
  return pixels;
}

void ImageResizer::resample(const Image& image, Range rows, const Box& pixels, Scratch& scratch) {
  const bool is_together = image.is_interleaved();
  const int64_t inner = is_together ? channels_ : 1;
  if (!resampler_ || geometry_of(image, rows) != geometry_of(resampled_, resampled_rows_)) {
    const WindowProblem problem = resize_of(image, inner);
    AxisTable columns(problem, kWidth, {image.left, image.left + image.region.width});
    if (image.column_stride < 0) mirror_source(columns, image.columns.in);
    if (image.flips) std::ranges::reverse(columns.windows);
    const SourcePixels source{std::abs(image.column_stride), row_bytes(image),
                              std::span(image.channel_offsets).first(is_together ? channels_ : 0)};
    resampler_.emplace(problem, kStripBudget,
                       AxisTable(problem, kHeight, {image.top + rows.first, image.top + rows.last}),
                       std::move(columns), source);
    resampled_ = image;
    resampled_rows_ = rows;
  }
  const int64_t lowest = std::min<int64_t>((image.columns.in - 1) * image.column_stride, 0);
  for (int64_t c = 0; c < channels_; c += inner) {
    const std::uint8_t* data = image.data + lowest + (is_together ? 0 : image.channel_offsets[c]);
    resampler_->run(reinterpret_cast<const std::byte*>(data), pixels.from({0, 0, 0, 0, c}).data, 0,
                    {0, rows.last - rows.first}, false, scratch);
  }
}

}  // namespace transom::cpu
