// The checks and geometry of preprocess.
#include "transom/preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "core/float_mode.hpp"
#include "core/geometry.hpp"
#include "core/layout.hpp"
#include "core/planned.hpp"

namespace transom {
namespace {

using core::refuse;

constexpr std::string_view kName = "preprocess";

Dims sides_of(std::string_view argument, const Dims& list) {
  const Dims sides = core::per_axis(kName, argument, list, 2);
  if (std::min(sides[0], sides[1]) < 1) {
    refuse(kName, argument, " must be greater than zero, got ", list);
  }
  return sides;
}

void check_image(std::size_t at, const TensorSpec& image, const TensorSpec& first) {
  if (image.dtype != DType::UInt8) refuse(kName, "image ", at, " must be uint8, got ", image.dtype);
  if (image.shape.size() != 3 || *std::min_element(image.shape.begin(), image.shape.end()) < 1) {
    refuse(kName, "image ", at, " must be (C, H, W) and not empty, got shape ", image.shape);
  }
  core::check_tensor(kName, "an image", image);
  if (image.shape[0] > core::kMaxImageChannels) {
    refuse(kName, "image ", at, " must be (C, H, W) with at most 4 channels, got ", image.shape);
  }
  if (image.shape[0] != first.shape[0]) {
    refuse(kName, "image ", at, " must have ", first.shape[0], " channels as image 0 has, got ",
           image.shape[0]);
  }
  if (image.device != first.device) {
    refuse(kName, "image ", at, " must be on ", first.device, " as image 0 is, got ", image.device);
  }
}

void check_statistic(std::string_view argument, const std::vector<double>& values,
                     const Preprocess& op, std::int64_t channels) {
  if (!values.empty() && op.dtype == DType::UInt8) {
    refuse(kName, argument, " needs a floating dtype, got uint8");
  }
  if (values.size() > 1 && std::ssize(values) != channels) {
    refuse(kName, argument, " must have one entry or one for each of ", channels, " channels, got ",
           values.size());
  }
  for (const double value : values) {
    if (!std::isfinite(value)) refuse(kName, argument, " must be finite, got ", value);
  }
}

/// torchvision's rounding: the longer side is truncated.
Dims resized_sides(const Preprocess& op, const Dims& image) {
  Dims sides = sides_of("size", op.size);
  if (op.size.size() == 2) return sides;
  const auto [shorter, longer] = std::minmax(image[1], image[2]);
  const double side =
      static_cast<double>(sides[0]) * static_cast<double>(longer) / static_cast<double>(shorter);
  sides[image[2] <= image[1] ? 0 : 1] =
      static_cast<std::int64_t>(std::min(side, static_cast<double>(core::kSizeLimit)));
  return sides;
}

/// torchvision's rounding: halves go to the even side.
std::int64_t crop_offset(std::int64_t side, std::int64_t crop) {
  const std::int64_t spare = side - crop;
  return spare / 2 + (spare % 4 == 3 ? 1 : 0);
}

core::Image image_of(const Preprocess& op, const ConstTensorView& view, const Dims& output) {
  const auto& [dtype, device, shape, strides] = view.spec;
  const bool filters =
      op.mode != Mode::Nearest && op.mode != Mode::NearestExact && op.mode != Mode::Area;
  const Interpolate resize{.size = resized_sides(op, shape),
                           .mode = op.mode,
                           .antialias = op.antialias.value_or(filters)};
  const auto axes = core::resize_geometry(kName, resize, {1, 1, shape[1], shape[2]}, true).axes;
  core::Image image{static_cast<const std::uint8_t*>(view.data),
                    strides[0],
                    strides[1],
                    strides[2],
                    axes[core::kHeight],
                    axes[core::kWidth],
                    crop_offset(resize.size[0], output[2]),
                    crop_offset(resize.size[1], output[3])};
  image.rows.shift = core::fixed_point_shift(kName, image.rows);
  image.columns.shift = core::fixed_point_shift(kName, image.columns);
  return image;
}

double for_channel(const std::vector<double>& values, std::size_t channel, double otherwise) {
  return values.empty() ? otherwise : values[std::min(channel, values.size() - 1)];
}

bool is_dense(const TensorSpec& spec) {
  return core::is_same_layout(spec, contiguous(spec.dtype, spec.shape, spec.device)) ||
         core::is_same_layout(spec, channels_last(spec.dtype, spec.shape, spec.device));
}

}  // namespace

TensorSpec preprocess_output(const Preprocess& op, std::span<const ConstTensorView> images) {
  const core::StandardFloatMode standard;
  if (images.empty()) refuse(kName, "images must not be empty");
  if (op.dtype != DType::UInt8 && (!is_floating(op.dtype) || op.dtype > DType::Float64)) {
    refuse(kName, "dtype must be uint8 or floating, got ", op.dtype);
  }
  const TensorSpec& first = images.front().spec;
  Dims sides = op.crop.empty() ? Dims{} : sides_of("crop", op.crop);
  for (std::size_t at = 0; at < images.size(); ++at) {
    check_image(at, images[at].spec, first);
    const Dims resized = resized_sides(op, images[at].spec.shape);
    if (sides.empty()) sides = resized;
    if (op.crop.empty() && resized != sides) {
      refuse(kName, "image ", at, " resizes to ", resized, " and image 0 to ", sides,
             ": give crop, or size as (height, width)");
    }
    if (resized[0] < sides[0] || resized[1] < sides[1]) {
      refuse(kName, "crop must fit in image ", at, ", which resizes to ", resized, ", got ", sides);
    }
  }
  check_statistic("mean", op.mean, op, first.shape[0]);
  check_statistic("std", op.std, op, first.shape[0]);
  if (std::ranges::find(op.std, 0.0) != op.std.end()) refuse(kName, "std must not be zero");

  const Dims shape{std::ssize(images), first.shape[0], sides[0], sides[1]};
  core::check_shape(kName, "the output", shape);
  return (op.channels_last ? channels_last : contiguous)(op.dtype, shape, first.device);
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
  core::check_matches(kName, "output", output.spec, preprocess_output(op, images));
  if (!is_dense(output.spec)) {
    refuse(kName, "output must be dense, got strides ", output.spec.strides);
  }
  const core::Extent written = core::extent_of(output.spec);
  core::check_address(kName, "output", output.data, op.dtype, written);
  if (const std::size_t needed = preprocess_workspace_bytes(images); needed > 0) {
    core::check_workspace(kName, context, needed);
  }

  const auto& [dtype, device, shape, strides] = output.spec;
  core::ImageBatch batch{device, dtype, shape, strides, {}};
  batch.images.reserve(images.size());
  for (const ConstTensorView& view : images) {
    if (view.data == nullptr ||
        core::overlap(output.data, written, view.data, core::extent_of(view.spec))) {
      refuse(kName, "image ", batch.images.size(), " must not be null or overlap the output");
    }
    batch.images.push_back(image_of(op, view, shape));
  }
  for (std::size_t channel = 0; channel < batch.gain.size(); ++channel) {
    const double deviation = for_channel(op.std, channel, 1);
    batch.gain[channel] = 1 / (255 * deviation);
    batch.offset[channel] = -for_channel(op.mean, channel, 0) / deviation;
  }
  const core::Problem problem = std::move(batch);
  core::best_kernel(kName, problem).build(problem, 0)->run({.result = output.data}, context);
}

}  // namespace transom
