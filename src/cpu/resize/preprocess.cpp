// The `preprocess` kernel: resizes, crops and normalises a batch of uint8 images, in bands of rows
// that go through the pipeline of `separable`.
#include <algorithm>
#include <cstdint>

#include "cpu/element.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/separable/pipeline.hpp"
#include "cpu/separable/tile_size.hpp"
#include "cpu/simd/move.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

constexpr int64_t kTileBudget = 64 << 10;

/// The whole resize of one image. Only its source has strides, since tiles go to scratch memory.
WindowProblem resize_of(const core::Image& image, int64_t channels) {
  const bool is_interleaved = channels > 1 && image.channel_stride == 1;
  WindowProblem problem;
  problem.reduction = image.columns.pools() ? Reduction::Average : Reduction::Resize;
  problem.dtype = DType::UInt8;
  (is_interleaved ? problem.inner : problem.planes) = channels;
  problem.axes = {Axis{}, image.rows, image.columns};
  problem.source = {0, image.channel_stride, {0, image.row_stride, image.column_stride}, 1};
  problem.result = {0, 0, {0, 0, problem.inner}, 1};
  return problem;
}

/// The output, or bytes laid out as it is, as a box whose channels are where the image has them.
Box as_seen_by(const WindowProblem& problem, void* data, DType dtype, const Dims& strides) {
  const bool is_interleaved = problem.inner > 1;
  return view_of(data, dtype,
                 {is_interleaved ? 0 : strides[1], 0, strides[2], strides[3],
                  is_interleaved ? strides[1] : 1});
}

/// Resizes some rows of an image's crop to `pixels`, which starts at the first of them.
void resize_rows(const core::Image& image, const Dims& shape, Range rows, void* pixels,
                 const Dims& strides, Scratch& scratch) {
  const AxisOrder order = plan_axis_order(resize_of(image, shape[1]));
  const WindowProblem& problem = order.problem;
  const Region crop{{0, 0, image.top + rows.first, image.left, 0},
                    {problem.planes, 1, rows.last - rows.first, shape[3], problem.inner}};
  StageTables tables;
  for (int stage = 0; stage < order.stages.size(); ++stage) {
    tables[stage].emplace(order, stage, crop.range(order.stages[stage].axis));
  }
  const Box source = operands_of(problem, {.source = image.data, .result = pixels}, 0).source;
  const Box result = as_seen_by(problem, pixels, DType::UInt8, strides);
  Pipeline pipeline(order, tables, scratch);
  const Tiling tiling(1, crop.size, choose_tile(order, crop.size, kTileBudget), 1);
  const auto in_image = [&](Region tile) {
    for (const int dim : {kY, kX}) tile.first[dim] += crop.first[dim];
    return tile;
  };
  for (int64_t at = 0; at < tiling.count(); ++at) {
    const Region tile = tiling.region(at);
    const Region next = in_image(tiling.region(std::min(at + 1, tiling.count() - 1)));
    pipeline.run(in_image(tile), &next, {source, result.from(tile.first), {}});
  }
}

void preprocess_rows(const core::ImageBatch& batch, void* result, int64_t n, Range rows,
                     Scratch& scratch) {
  const DType dtype = batch.dtype;
  const Dims& shape = batch.shape;
  const Dims& strides = batch.strides;
  const int64_t channels = shape[1];
  const int64_t pixels = (rows.last - rows.first) * shape[3];
  std::byte* output =
      static_cast<std::byte*>(result) + (n * strides[0] + rows.first * strides[2]) * size_of(dtype);
  if (dtype == DType::UInt8)
    return resize_rows(batch.images[n], shape, rows, output, strides, scratch);

  const bool is_interleaved = channels > 1 && strides[1] == 1;
  auto* bytes = scratch[Scratch::kPixels].reserve_array<std::uint8_t>(channels * pixels);
  resize_rows(
      batch.images[n], shape, rows, bytes,
      is_interleaved ? Dims{0, 1, shape[3] * channels, channels} : Dims{0, pixels, shape[3], 1},
      scratch);
  const int64_t together = is_interleaved ? channels : 1;
  for (int64_t channel = 0; channel < channels; channel += together) {
    simd::normalise({bytes + channel * pixels, pixels * together,
                     std::span(batch.gain).subspan(channel, together),
                     std::span(batch.offset).subspan(channel, together),
                     output + channel * strides[1] * size_of(dtype), dtype});
  }
}

void preprocess(const core::ImageBatch& batch, void* result, const Context& context) {
  const Dims& shape = batch.shape;
  advise_huge_pages(result, element_count(shape) * size_of(batch.dtype));
  const int64_t cost = 16 * element_count(shape);
  // An image is cut into bands only if there are too few for the threads, or if it is large.
  const int64_t wanted = std::max(ceil_div<int64_t>(threads_for(context, cost), shape[0]),
                                  (element_count(shape) / shape[0]) >> 19);
  const int64_t band = ceil_div(shape[2], wanted);
  const int64_t bands = ceil_div(shape[2], band);
  share(context, shape[0] * bands, cost, [&](int64_t first, int64_t last) {
    Scratch scratch;
    for (int64_t at = first; at < last; ++at) {
      const int64_t top = at % bands * band;
      preprocess_rows(batch, result, at / bands, {top, std::min(top + band, shape[2])}, scratch);
    }
  });
}

class Preprocessing final : public core::Program {
 public:
  explicit Preprocessing(core::ImageBatch batch) : batch_(std::move(batch)) {}

  void run(const Buffers& buffers, const Context& context) const override {
    preprocess(batch_, buffers.result, context);
  }

 private:
  core::ImageBatch batch_;
};

}  // namespace

core::Kernel preprocess_kernel() {
  using core::ImageBatch;
  return core::Kernel::for_kind<ImageBatch, always_suited<ImageBatch>,
                                build_one_variant<Preprocessing, ImageBatch>>("preprocess");
}

}  // namespace transom::cpu
