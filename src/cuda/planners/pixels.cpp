// Plans kernels/pixels.cuh, for interpolate and for preprocess.
#include <cstdlib>

#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

constexpr int kThreads = 256;

/// A batch of images that all give results of one size.
struct Job {
  Arrangement problem;  // For a ragged batch, only its result and its sampling count.
  std::span<const core::Image> images;
  bool ragged = false;
  DType result_dtype = DType::UInt8;
  Size result_channel_stride = 0;
  std::array<Size, 3> taps{1, 1, 1};

  [[nodiscard]] bool interleaved() const { return problem.inner > 1 && result_channel_stride == 1; }
  [[nodiscard]] Size per_pixel() const { return interleaved() ? problem.inner : 1; }
  [[nodiscard]] Size pitch(const TileShape& tile) const {
    return round_up(tile.columns * per_pixel(), 4);
  }
  [[nodiscard]] Size span(const TileShape& tile) const {
    Size most = 0;
    for (const core::Image& image : images)
      most = std::max(most, input_span(image.rows, tile.rows));
    return most + 1;  // Rows are filtered down in pairs.
  }
  [[nodiscard]] std::array<Size, 3> table_taps() const {
    return {1, round_up(taps[kHeight], 2), taps[kWidth]};
  }
  [[nodiscard]] Size bytes(const TileShape& tile) const {
    return table_bytes(tile, table_taps(), 4) +
           problem.inner / per_pixel() * span(tile) * pitch(tile);
  }
  /// The steps of four pixels that cover any window, or zero if rows must be read by the byte.
  [[nodiscard]] int word_steps() const {
    const Size pixels = taps[kWidth] + 3;
    if (ragged || problem.source_row_pack() < 4 || problem.axes[kWidth].in % 4 != 0) return 0;
    return pixels <= 16 ? 4 : pixels <= 20 ? 5 : 0;
  }
  /// The source's column stride if it is that of dense images, and otherwise zero.
  [[nodiscard]] Size known_column_stride() const {
    const auto all = [&](auto test) { return std::ranges::all_of(images, test); };
    if (all([](const core::Image& image) { return image.column_stride == 1; })) return 1;
    const bool packed = all([&](const core::Image& image) {
      return image.column_stride == problem.inner && image.channel_stride == 1;
    });
    return packed ? problem.inner : 0;
  }
};

PixelSource source_of(const core::Image& image) {
  return {image.data,
          image.channel_stride,
          static_cast<int>(image.row_stride),
          static_cast<int>(image.column_stride),
          {{}, converted<int>(image.rows), converted<int>(image.columns)},
          static_cast<int>(image.top),
          static_cast<int>(image.left)};
}

TileShape tile_of(const Job& job, Size rows, Size columns, Size planes) {
  const Arrangement& problem = job.problem;
  TileShape tile{job.ragged ? 1 : even_share(problem.all_planes(), planes),
                 even_share(problem.result_size(kHeight), rows),
                 round_up(even_share(problem.result_size(kWidth), columns), 4), problem.inner};
  while (job.bytes(tile) > kSharedBytes && tile.shrink({tile.planes, 1, 4, tile.chunk})) {
  }
  return tile;
}

TileShape default_tile(const Job& job, const Hardware& hardware) {
  const auto plenty = [&](const TileShape& tile) {
    return block_count(job.problem, tile) >= hardware.multiprocessors * 3;
  };
  for (const auto& [rows, columns, planes] :
       {std::array<Size, 3>{64, 64, 3}, {64, 32, 1}, {32, 32, 1}, {16, 32, 1}}) {
    if (const TileShape tile = tile_of(job, rows, columns, planes); plenty(tile)) return tile;
  }
  return tile_of(job, 8, 32, 1);
}

Schedule schedule_for(const Job& job, const TileShape& tile, const Hardware& hardware,
                      const core::ImageBatch* batch) {
  const Arrangement& problem = job.problem;
  const bool tabled = problem.is_fixed_point() && job.bytes(tile) <= kSharedBytes;
  const core::Strides& result = problem.result;
  const Size sheet_stride = job.interleaved() || problem.inner == 1 ? 0 : job.result_channel_stride;
  const Size all_steps = problem.result_size(kWidth) * job.per_pixel() | result.batch |
                         result.plane | result.axis[kHeight] | sheet_stride;
  PixelArguments arguments{source_of(job.images.front()),
                           problem.shape(),
                           tiling_of(problem, tile),
                           tabled ? table_layout(tile, job.table_taps(), 4,
                                                 table_threads(problem, tile, hardware, kThreads))
                                  : TableLayout{},
                           static_cast<int>(problem.result_size(kHeight)),
                           static_cast<int>(problem.result_size(kWidth)),
                           static_cast<int>(job.span(tile)),
                           static_cast<int>(job.pitch(tile)),
                           divisor_by(job.pitch(tile) / 4),
                           all_steps % 4 == 0 ? 1 : 0,
                           job.result_channel_stride,
                           {},
                           {}};
  if (batch != nullptr) {
    std::ranges::copy(batch->gain, arguments.gain);
    std::ranges::copy(batch->offset, arguments.offset);
  }
  Stub stub = problem.stub("pixels.cuh", "Pixels", "PixelArguments", kThreads);
  stub.alias("Result", job.result_dtype)
      .constant("kChannels", problem.inner)
      .constant("kImageColumnStride", job.known_column_stride())
      .constant("kWordSteps", job.word_steps())
      .flag("kInterleaved", job.interleaved())
      .flag("kRagged", job.ragged)
      .flag("kTabled", tabled);
  return {{Launch(stub, arguments, block_count(problem, tile), tabled ? job.bytes(tile) : 0)},
          tile.label()};
}

core::Image image_of(const Problem& problem) {
  return {nullptr,
          problem.source.inner,
          problem.source.axis[kHeight],
          problem.source.axis[kWidth],
          problem.axes[kHeight],
          problem.axes[kWidth]};
}

Job job_of(const Problem& problem, const core::Image& image) {
  return {Arrangement(problem), {&image, 1},          false,
          DType::UInt8,         problem.result.inner, most_taps(problem)};
}

Verdict judge(const Problem& problem, const Hardware& /*hardware*/) {
  if (!problem.is_fixed_point() || has_depth(problem) || problem.inner > core::kMaxImageChannels) {
    return Verdict::declined("it filters uint8 planes, and images of up to 4 channels");
  }
  if (!fits_32_bits(problem)) return Verdict::declined(kTooLarge);
  const core::Image image = image_of(problem);
  const Job job = job_of(problem, image);
  if (problem.result.axis[kWidth] != job.per_pixel()) {
    return Verdict::declined("the result's rows are not dense");
  }
  if (job.bytes({1, 1, 4, problem.inner}) > kSharedBytes) {
    return Verdict::declined("one window does not fit in shared memory");
  }
  return Verdict::preferred();
}

std::optional<Schedule> plan(const Problem& problem, const Hardware& hardware, int variant) {
  const core::Image image = image_of(problem);
  const Job job = job_of(problem, image);
  std::vector<TileShape> others;
  for (const Size rows : {16, 32, 64}) {
    for (const Size columns : {32, 64}) {
      for (const Size planes : {1, 3}) others.push_back(tile_of(job, rows, columns, planes));
    }
  }
  const auto tile = pick_variant(default_tile(job, hardware), others, variant);
  if (!tile) return std::nullopt;
  return schedule_for(job, *tile, hardware, nullptr);
}

void check_offsets_fit(const core::Image& image, std::size_t at) {
  const Size reach = core::saturating_product(image.rows.in, std::abs(image.row_stride)) +
                     core::saturating_product(image.columns.in, std::abs(image.column_stride));
  const auto products = [](const Axis& axis) {
    return core::saturating_product(axis.pools() ? axis.in + 1 : 2, std::max(axis.in, axis.out));
  };
  if (std::max({reach, products(image.rows), products(image.columns)}) > INT32_MAX) {
    core::refuse("preprocess", "image ", at, " is too large for CUDA's 32-bit offsets, got size (",
                 image.rows.in, ", ", image.columns.in, ")");
  }
}

}  // namespace

constinit const Planner kPixels{"pixels", judge, plan};

ImageSchedule schedule_of(const core::ImageBatch& batch, const Hardware& hardware) {
  const auto& [dtype, device, shape, strides] = batch.output.spec;
  if (element_count(shape) / shape[0] > INT32_MAX) {
    core::refuse("preprocess", "one result must have fewer than 2^31 elements on CUDA, got ",
                 shape);
  }
  const Axis& model = batch.images.front().rows;
  const bool interleaved = shape[1] > 1 && strides[1] == 1;
  const Size per_pixel = interleaved ? shape[1] : 1;
  Problem problem;
  problem.family = model.pools() ? Family::Average : Family::Resize;
  problem.dtype = DType::UInt8;
  problem.planes = shape[0];
  problem.inner = shape[1];
  problem.axes.fill(
      {.sampling = model.pools() ? Sampling::Adaptive : model.sampling, .precise = 1});
  problem.axes[kHeight].out = shape[2];
  problem.axes[kWidth].out = shape[3];
  problem.result = {0, shape[1] * shape[2] * shape[3], {0, shape[3] * per_pixel, per_pixel}, 1};

  Job job{Arrangement(problem), batch.images, true, dtype, interleaved ? 1 : shape[2] * shape[3]};
  std::vector<PixelSource> sources;
  sources.reserve(batch.images.size());
  for (const core::Image& image : batch.images) {
    check_offsets_fit(image, sources.size());
    sources.push_back(source_of(image));
    job.taps[kHeight] = std::max(job.taps[kHeight], image.rows.taps);
    job.taps[kWidth] = std::max(job.taps[kWidth], image.columns.taps);
  }
  return {schedule_for(job, default_tile(job, hardware), hardware, &batch), std::move(sources)};
}

}  // namespace transom::cuda
