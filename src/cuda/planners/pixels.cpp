// Plans kernels/pixels.cuh and kernels/images.cuh, for interpolate and for preprocess.
#include <cstdlib>
#include <utility>

#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kFirstByteTensorCores = 75;
constexpr Size kFifthOfSharedMemory =
    45568;  // Of a Hopper multiprocessor's, less the driver's part.

/// Whether a pixel's bytes are all the channels and nothing else, in any order.
bool has_packed_pixels(const core::Image& image, Size channels) {
  Size seen = 0;
  for (int c = 0; c < channels && image.last_channel_offset() < channels; ++c) {
    seen |= Size{1} << image.channel_offsets[c];
  }
  return seen == (Size{1} << channels) - 1;
}

struct Effort {
  Size rows = 32;
  Size columns = 32;
  Size images = 1;  // One after another.
  Size copy_bytes = 24 << 10;
};

/// A batch of images that all give results of one size.
struct Job {
  Arrangement problem;  // For a ragged batch, only its result and its sampling count.
  std::span<const core::Image> images;
  bool ragged = false;
  DType result_dtype = DType::UInt8;
  Size result_channel_stride = 0;

  [[nodiscard]] bool has_interleaved_result() const {
    return problem.inner > 1 && result_channel_stride == 1;
  }
  [[nodiscard]] bool has_interleaved_source() const {
    const auto is_packed = [&](const core::Image& image) {
      return has_packed_pixels(image, problem.inner);
    };
    return problem.inner > 1 && 2 * std::ranges::count_if(images, is_packed) > std::ssize(images);
  }
  template <class Measure>
  [[nodiscard]] Size most(Measure measure) const {
    Size found = 0;
    for (const core::Image& image : images) found = std::max(found, measure(image));
    return found;
  }
};

/// A block's shared memory: the two bands, the copied rows, and the rows filtered across.
struct Layout {
  Layout(const Job& job, const TileShape& tile, Size wanted_copy_bytes) {
    const Size channels = job.problem.inner;
    const Size per_pixel = job.has_interleaved_source() ? channels : 1;
    const Size height =
        job.most([&](const auto& image) { return input_span(image.rows, tile.rows); });
    const Size width =
        job.most([&](const auto& image) { return input_span(image.columns, tile.columns); });
    // An even number of words keeps the entries of a warp's outputs in different banks.
    band_words = {
        round_up(job.most([](const auto& image) { return image.rows.taps; }) + 3, 8) / 4,
        round_up(job.most([](const auto& image) { return image.columns.taps; }) + 3, 8) / 4};
    row_band_bytes = round_up(tile.rows, 16) * (band_words[0] + 1) * 8;
    copies_at = row_band_bytes + round_up(tile.columns, 16) * (band_words[1] + 1) * 8;
    const Size eight_rows = ((width * per_pixel + 30) / 16 | 1) * 128 * channels / per_pixel;
    filtered_words = round_up(height, 8) / 4;
    // In both passes a last step reads a little too far, at a weight of zero.
    const Size others =
        copies_at + kCopyMargin +
        (ceil_div<Size>(tile.columns, 16) * filtered_words + 3) * (channels * 64 + 32);
    const Size room = std::min(wanted_copy_bytes, (kFifthOfSharedMemory - others) / 16 * 16);
    copy_bytes = std::clamp(room, eight_rows, ceil_div<Size>(height, 8) * eight_rows);
    bytes = others + copy_bytes;
  }

  std::array<Size, 2> band_words{};
  Size row_band_bytes = 0;
  Size copies_at = 0;
  Size copy_bytes = 0;
  Size filtered_words = 0;
  Size bytes = 0;
};

PixelSource source_of(const core::Image& image, Size channels) {
  PixelSource source{image.data,
                     {},
                     static_cast<int>(image.row_stride),
                     static_cast<int>(image.column_stride),
                     {converted<int>(image.rows), converted<int>(image.columns)},
                     static_cast<int>(image.top),
                     static_cast<int>(image.left),
                     0,
                     1};
  for (int c = 0; c < channels; ++c) source.channel_offsets[c] = image.channel_offsets[c];
  const auto [lowest, highest] = std::ranges::minmax(image.channel_offsets);
  for (const Size reach : {lowest, highest, (image.rows.in - 1) * image.row_stride,
                           (image.columns.in - 1) * image.column_stride}) {
    (reach < 0 ? source.low : source.high) += reach;
  }
  return source;
}

/// Packed pixels are filtered as they lie, so that their rows can be copied whole.
PlacedImage placed(const core::Image& image, Size channels) {
  const auto to = [](Size value) { return static_cast<int>(value); };
  const auto [top, left, height, width] = image.region;
  PlacedImage record{source_of(image, channels), to(top),     to(left), to(height), to(width),
                     image.flips ? 1 : 0,        {0, 1, 2, 3}};
  for (int c = 0; c < channels && has_packed_pixels(image, channels); ++c) {
    record.order[c] = to(std::exchange(record.source.channel_offsets[c], c));
  }
  return record;
}

/// Empty if not even four pixels' windows fit in shared memory.
std::optional<TileShape> tile_of(const Job& job, const Effort& effort) {
  const Arrangement& problem = job.problem;
  const auto side = [&](int a, Size most) {
    const Size size = problem.result_size(a);
    return std::min(round_up(even_share(size, most), 16), round_up(size, 4));
  };
  TileShape tile{job.ragged ? 1 : even_share(problem.all_planes(), effort.images),
                 side(kHeight, effort.rows), side(kWidth, effort.columns), problem.inner};
  while (Layout(job, tile, effort.copy_bytes).bytes > kSharedBytes) {
    if (tile.rows == 1 && tile.columns == 4) return std::nullopt;
    const bool wide = tile.columns > 4 && tile.columns > tile.rows;
    Size& longer = wide ? tile.columns : tile.rows;
    longer = longer > 16 ? round_up(longer / 2, 16) : wide ? round_up(longer / 2, 4) : longer / 2;
  }
  return tile;
}

Effort default_effort(const Job& job, const Hardware& hardware) {
  for (const Size rows : {48, 32}) {
    Effort effort{rows};
    const auto tile = tile_of(job, effort);
    if (!tile || (rows > 32 && job.ragged)) continue;
    const Size tiles = block_count(job.problem, *tile);
    if (tiles < hardware.multiprocessors * 3) continue;
    // A block's weights take as long as an image's tile, so blocks take as many images as leaves
    // all blocks resident at once.
    const Size groups =
        std::max<Size>(hardware.multiprocessors * 5 * job.problem.all_planes() / tiles, 1);
    effort.images = std::min<Size>(ceil_div(job.problem.all_planes(), groups), 16);
    return effort;
  }
  return {16, 32};
}

PixelArguments arguments_of(const Job& job, const TileShape& tile) {
  const Arrangement& problem = job.problem;
  const core::Strides& result = problem.result;
  const Size channel_step =
      job.has_interleaved_result() || problem.inner == 1 ? 0 : job.result_channel_stride;
  const Size all_steps = problem.result_size(kWidth) | result.batch | result.plane |
                         result.axis[kHeight] | channel_step;
  return {.image = source_of(job.images.front(), problem.inner),
          .shape = problem.shape(),
          .tiling = tiling_of(problem, tile),
          .height = static_cast<int>(problem.result_size(kHeight)),
          .width = static_cast<int>(problem.result_size(kWidth)),
          .stores_align = all_steps % 4 == 0 ? 1 : 0,
          .result_channel_stride = job.result_channel_stride};
}

Schedule schedule_for(const Job& job, const TileShape& tile, const Effort& effort,
                      PixelArguments arguments) {
  const auto to = [](Size value) { return static_cast<int>(value); };
  const Layout layout(job, tile, effort.copy_bytes);
  arguments.groups_across = divisor_by(ceil_div<Size>(tile.columns, 16));
  arguments.band_words[0] = to(layout.band_words[0]);
  arguments.band_words[1] = to(layout.band_words[1]);
  arguments.column_band_at = to(layout.row_band_bytes);
  arguments.copies_at = to(layout.copies_at);
  arguments.copy_bytes = to(layout.copy_bytes);
  arguments.filtered_words = to(layout.filtered_words);
  Stub stub = job.problem.stub("pixels.cuh", "Pixels", "PixelArguments", kThreads);
  stub.resident_blocks(5)
      .alias("Result", job.result_dtype)
      .constant("kChannels", job.problem.inner)
      .flag("kInterleavedSource", job.has_interleaved_source())
      .flag("kInterleavedResult", job.has_interleaved_result())
      .flag("kRagged", job.ragged);
  return {{Launch(std::move(stub), arguments, block_count(job.problem, tile), layout.bytes)},
          concat(tile.label(), ", copying ", layout.copy_bytes, " bytes at once")};
}

/// Three planes that share their weights are filtered as one image.
WindowProblem with_planes_as_channels(WindowProblem problem) {
  if (problem.inner > 1 || problem.planes % 3 != 0 || !problem.has_dense_rows(problem.result))
    return problem;
  const WindowProblem planar = problem;
  problem.inner = 3;
  problem.planes /= 3;
  for (core::Strides* strides : {&problem.source, &problem.result}) {
    strides->inner = strides->plane;
    strides->plane *= 3;
  }
  return problem.result.inner > 1 && fits_32_bits(problem) ? problem : planar;
}

core::Image image_of(const WindowProblem& problem) {
  core::Image image{.row_stride = problem.source.axis[kHeight],
                    .column_stride = problem.source.axis[kWidth],
                    .rows = problem.axes[kHeight],
                    .columns = problem.axes[kWidth]};
  for (int c = 0; c < problem.inner; ++c) image.channel_offsets[c] = c * problem.source.inner;
  return image;
}

Job job_of(const WindowProblem& problem, const core::Image& image) {
  return {Arrangement(problem), {&image, 1}, false, DType::UInt8, problem.result.inner};
}

Estimate estimate(const WindowProblem& original, const Hardware& hardware) {
  if (!original.is_fixed_point() || has_depth(original) ||
      original.inner > core::kMaxImageChannels) {
    return Estimate::declined("it filters uint8 planes, and images of up to 4 channels");
  }
  if (hardware.architecture < kFirstByteTensorCores) {
    return Estimate::declined("it needs compute capability 7.5");
  }
  if (!fits_32_bits(original)) return Estimate::declined(kTooLarge);
  const WindowProblem problem = with_planes_as_channels(original);
  const core::Image image = image_of(problem);
  const Job job = job_of(problem, image);
  if (problem.result.axis[kWidth] != (job.has_interleaved_result() ? problem.inner : 1)) {
    return Estimate::declined("the result's rows are not dense");
  }
  if (!tile_of(job, {})) return Estimate::declined("one window does not fit in shared memory");
  return Estimate::suited();
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  const WindowProblem problem = with_planes_as_channels(original);
  const core::Image image = image_of(problem);
  const Job job = job_of(problem, image);
  std::vector<Effort> others;
  for (const auto& [rows, columns] : {std::pair{16, 32}, {32, 32}, {32, 64}, {48, 32}, {64, 64}}) {
    for (const Size images : {1, 2, 5}) {
      for (const Size kilobytes : {12, 24})
        others.push_back({rows, columns, images, kilobytes << 10});
    }
  }
  const auto effort =
      pick_variant(default_effort(job, hardware), others, variant, [&](const Effort& tried) {
        const auto tile = tile_of(job, tried);
        return std::pair(*tile, Layout(job, *tile, tried.copy_bytes).copy_bytes);
      });
  if (!effort) return std::nullopt;
  const TileShape tile = *tile_of(job, *effort);
  return schedule_for(job, tile, *effort, arguments_of(job, tile));
}

void check_offsets_fit(const core::Image& image, std::size_t at) {
  const Size reach = core::saturating_product(image.rows.in + 16, std::abs(image.row_stride)) +
                     core::saturating_product(image.columns.in, std::abs(image.column_stride));
  const auto products = [](const Axis& axis) {
    return core::saturating_product(axis.pools() ? axis.in + 1 : 2, std::max(axis.in, axis.out));
  };
  if (std::max({reach, products(image.rows), products(image.columns)}) > INT32_MAX) {
    core::refuse("preprocess", "image ", at, " is too large for CUDA's 32-bit offsets, got size (",
                 image.rows.in, ", ", image.columns.in, ")");
  }
}

/// What the results of a ragged batch have in common.
WindowProblem problem_of(const core::ImageBatch& batch, bool interleaved) {
  const Dims& shape = batch.shape;
  const Axis& model = batch.images.front().rows;
  const Size per_pixel = interleaved ? shape[1] : 1;
  WindowProblem problem;
  problem.reduction = model.pools() ? Reduction::Average : Reduction::Resize;
  problem.dtype = DType::UInt8;
  problem.planes = shape[0];
  problem.inner = shape[1];
  problem.axes.fill(
      {.sampling = model.pools() ? Sampling::Adaptive : model.sampling, .precise = 1});
  problem.axes[kHeight].out = shape[2];
  problem.axes[kWidth].out = shape[3];
  problem.result = {0, shape[1] * shape[2] * shape[3], {0, shape[3] * per_pixel, per_pixel}, 1};
  return problem;
}

/// For what the tensor cores cannot filter.
Schedule schedule_by_pixel(const Job& job, const TileShape& tile, const PixelArguments& arguments) {
  Stub stub = job.problem.stub("images.cuh", "EachPixel", "PixelArguments", 256);
  stub.alias("Result", job.result_dtype).flag("kRagged", true);
  return {{Launch(std::move(stub), arguments, block_count(job.problem, tile))}, tile.label()};
}

Estimate estimate_batch(const core::ImageBatch& /*batch*/, const Hardware& /*hardware*/) {
  return Estimate::suited();
}

/// One launch for a whole ragged batch, which reads its images' descriptions from the workspace.
std::optional<Schedule> plan_batch(const core::ImageBatch& batch, const Hardware& hardware,
                                   int variant) {
  static_assert(sizeof(PlacedImage) <= core::kWorkspaceBytesPerImage);
  if (variant > 0) return std::nullopt;
  const Dims& shape = batch.shape;
  if (element_count(shape) / shape[0] > INT32_MAX) {
    core::refuse("preprocess", "one result must have fewer than 2^31 elements on CUDA, got ",
                 shape);
  }
  std::vector<PlacedImage> sources;
  sources.reserve(batch.images.size());
  for (const core::Image& image : batch.images) {
    check_offsets_fit(image, sources.size());
    sources.push_back(placed(image, shape[1]));
  }
  const bool interleaved = batch.strides[3] > 1;
  const Job job{Arrangement(problem_of(batch, interleaved)), batch.images, true, batch.dtype,
                interleaved ? 1 : shape[2] * shape[3]};
  const Effort effort = default_effort(job, hardware);
  const bool filters =
      job.problem.is_fixed_point() && hardware.architecture >= kFirstByteTensorCores;
  const auto banded = filters ? tile_of(job, effort) : std::nullopt;
  const TileShape tile = banded.value_or(TileShape{1, 8, 32, shape[1]});
  PixelArguments arguments = arguments_of(job, tile);
  std::ranges::copy(batch.gain, arguments.gain);
  std::ranges::copy(batch.offset, arguments.offset);
  std::ranges::copy(batch.fill, arguments.fill);
  if (batch.fills_with_zeros) std::ranges::fill(arguments.fill, -1);
  Schedule schedule =
      banded ? schedule_for(job, tile, effort, arguments) : schedule_by_pixel(job, tile, arguments);
  const auto bytes = std::as_bytes(std::span(sources));
  schedule.upload.assign(bytes.begin(), bytes.end());
  schedule.workspace_bytes = bytes.size();
  return schedule;
}

}  // namespace

constinit const Planner kPixels =
    Planner::for_windows<estimate, plan>("pixels", {Reduction::Resize});
constinit const Planner kPreprocess =
    Planner::for_kind<core::ImageBatch, estimate_batch, plan_batch>("preprocess");

}  // namespace transom::cuda
