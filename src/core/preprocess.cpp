// The entry points of preprocess, which turn its checked layout into a problem and run it.
#include "transom/preprocess.hpp"

#include <algorithm>

#include "core/float_mode.hpp"
#include "core/geometry.hpp"
#include "core/image_layout.hpp"
#include "core/layout.hpp"
#include "core/planned.hpp"

namespace transom {
namespace {

using core::refuse;

constexpr std::string_view kName = "preprocess";

core::Image image_of(const Preprocess& op, const void* data, const core::ImageLayout& layout,
                     std::int64_t channels) {
  const auto& [source, box, resized, crop, region] = layout;
  const bool filters =
      op.mode != Mode::Nearest && op.mode != Mode::NearestExact && op.mode != Mode::Area;
  const Interpolate resize{
      .size = resized, .mode = op.mode, .antialias = op.antialias.value_or(filters)};
  const auto axes = core::resize_geometry(kName, resize, {1, 1, box.height, box.width}, true).axes;
  core::Image image{.row_stride = source.strides[1],
                    .column_stride = source.strides[2],
                    .rows = axes[core::kHeight],
                    .columns = axes[core::kWidth],
                    .top = crop.top,
                    .left = crop.left,
                    .region = region};
  image.rows.shift = core::fixed_point_shift(kName, image.rows);
  image.columns.shift = core::fixed_point_shift(kName, image.columns);

  const auto offsets = std::span(image.channel_offsets).first(channels);
  for (int at = 0; at < channels && source.shape[0] > 1; ++at) {
    offsets[at] = (op.channels.empty() ? at : op.channels[at]) * source.strides[0];
  }
  const std::int64_t least = std::ranges::min(offsets);
  for (std::int64_t& offset : offsets) offset -= least;
  image.data = static_cast<const std::uint8_t*>(data) +
               (least + box.top * image.row_stride + box.left * image.column_stride);
  return image;
}

template <class List, class Value>
Value for_channel(const List& values, int channel, Value otherwise) {
  const auto count = static_cast<int>(values.size());
  return count == 0 ? otherwise : static_cast<Value>(values[std::min(channel, count - 1)]);
}

void check_output(const TensorView& output, const TensorSpec& expected) {
  const auto& [dtype, device, shape, strides] = output.spec;
  core::check_matches(kName, "out", output.spec, expected);
  if (!core::is_same_layout(output.spec, contiguous(dtype, shape, device)) &&
      !core::is_same_layout(output.spec, channels_last(dtype, shape, device))) {
    refuse(kName, "out must be dense, got strides ", strides);
  }
  core::check_address(kName, "out", output.data, dtype, core::extent_of(output.spec));
}

}  // namespace

TensorSpec preprocess_output(const Preprocess& op, std::span<const ConstTensorView> images) {
  return core::batch_layout(op, images).result;
}

std::vector<Rectangle> preprocess_regions(const Preprocess& op,
                                          std::span<const ConstTensorView> images) {
  std::vector<Rectangle> regions;
  for (const auto& image : core::batch_layout(op, images).images) regions.push_back(image.region);
  return regions;
}

std::size_t preprocess_workspace_bytes(std::span<const ConstTensorView> images) {
  if (images.empty()) return 0;
  core::check_tensor(kName, "an image", images.front().spec);
  const bool on_host = images.front().spec.device.type == DeviceType::Cpu;
  return on_host ? 0 : images.size() * core::kWorkspaceBytesPerImage;
}

void preprocess(const Preprocess& op, std::span<const ConstTensorView> images,
                const TensorView& output, const Context& context) {
  const core::StandardFloatMode standard;
  const core::BatchLayout layout = core::batch_layout(op, images);
  check_output(output, layout.result);
  if (const std::size_t needed = preprocess_workspace_bytes(images); needed > 0) {
    core::check_workspace(kName, context, needed);
  }

  const auto& [dtype, device, shape, strides] = output.spec;
  const bool is_planar = core::is_same_layout(output.spec, contiguous(dtype, shape, device));
  const Dims dense = (is_planar ? contiguous : channels_last)(dtype, shape, device).strides;
  core::ImageBatch batch{device, dtype, shape, dense, {}};
  batch.images.reserve(images.size());
  const core::Extent written = core::extent_of(output.spec);
  for (std::size_t at = 0; at < images.size(); ++at) {
    const auto& [data, spec] = images[at];
    if (data == nullptr || core::overlap(output.data, written, data, core::extent_of(spec))) {
      refuse(kName, "image ", at, " must not be null or overlap the output");
    }
    batch.images.push_back(image_of(op, data, layout.images[at], shape[1]));
    batch.images.back().flips = !op.flips.empty() && op.flips[at];
  }
  for (int channel = 0; channel < core::kMaxImageChannels; ++channel) {
    const double deviation = for_channel(op.std, channel, 1.0);
    batch.gain[channel] = 1 / (255 * deviation);
    batch.offset[channel] = -for_channel(op.mean, channel, 0.0) / deviation;
    batch.fill[channel] = for_channel(op.fill, channel, std::uint8_t{0});
  }
  batch.fills_with_zeros = op.fill.empty();
  const core::Problem problem = std::move(batch);
  core::best_kernel(kName, problem).build(problem, 0)->run({.result = output.data}, context);
}

}  // namespace transom
