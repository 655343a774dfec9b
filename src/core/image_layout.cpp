// The checks of preprocess, and its rounding of sizes and offsets.
#include "core/image_layout.hpp"

#include <algorithm>
#include <cmath>

#include "core/float_mode.hpp"
#include "core/geometry.hpp"
#include "core/image_batch.hpp"
#include "core/layout.hpp"

namespace transom::core {
namespace {

constexpr std::string_view kName = "preprocess";

Dims sides_of(std::string_view argument, const Dims& list) {
  const Dims sides = per_axis(kName, argument, list, 2);
  if (std::min(sides[0], sides[1]) < 1) {
    refuse(kName, argument, " must be greater than zero, got ", list);
  }
  return sides;
}

void check_options(const Preprocess& op, std::size_t images) {
  const bool is_mask = op.dtype == DType::Int64;
  if (op.dtype != DType::UInt8 && !is_mask &&
      (!is_floating(op.dtype) || op.dtype > DType::Float64)) {
    refuse(kName, "dtype must be uint8, int64 or floating, got ", op.dtype);
  }
  if (is_mask && op.mode != Mode::Nearest && op.mode != Mode::NearestExact) {
    refuse(kName, "dtype int64 is for masks, and needs mode 'nearest' or 'nearest-exact', got ",
           op.mode);
  }
  if (op.channel_axis.value_or(-1) != -1) {
    refuse(kName, "channel_axis must be None or -1, got ", *op.channel_axis);
  }
  if (op.channels.size() > kMaxImageChannels) {
    refuse(kName, "channels may have at most 4 entries, got ", op.channels);
  }
  for (const auto& [argument, count] : {std::pair{"size", op.sizes.size()},
                                        {"boxes", op.boxes.size()},
                                        {"flips", op.flips.size()}}) {
    if (count != 0 && count != images) {
      refuse(kName, argument, " must have an entry for each of ", images, " images, got ", count);
    }
  }
  if (op.size.empty() == op.sizes.empty() && !(op.size.empty() && op.max_size)) {
    refuse(kName, "exactly one size must be given, unless max_size takes its place");
  }
  if (op.max_size && (op.size.size() > 1 || !op.sizes.empty())) {
    refuse(kName, "max_size needs size to be the shorter side, or None");
  }
  if (op.max_size && *op.max_size < (op.size.empty() ? 1 : std::max<std::int64_t>(op.size[0], 1))) {
    refuse(kName, "max_size must be greater than zero and at least size, got ", *op.max_size);
  }
}

void check_per_channel(const Preprocess& op, std::int64_t channels) {
  const auto check_count = [&](std::string_view argument, std::int64_t count) {
    if (count > 1 && count != channels) {
      refuse(kName, argument, " must have one entry or one for each of ", channels,
             " channels, got ", count);
    }
  };
  for (const auto& [argument, values] : {std::pair{"mean", &op.mean}, {"std", &op.std}}) {
    if (!values->empty() && !is_floating(op.dtype)) {
      refuse(kName, argument, " needs a floating dtype, got ", op.dtype);
    }
    check_count(argument, std::ssize(*values));
    for (const double value : *values) {
      if (!std::isfinite(value)) refuse(kName, argument, " must be finite, got ", value);
    }
  }
  if (std::ranges::find(op.std, 0.0) != op.std.end()) refuse(kName, "std must not be zero");
  check_count("fill", op.fill.size());
  if (std::ranges::any_of(op.fill, [](std::int64_t value) { return value < 0 || value > 255; })) {
    refuse(kName, "fill must be from 0 to 255, got ", op.fill);
  }
}

/// The image as (C, H, W).
TensorSpec checked_source(const Preprocess& op, std::size_t at, const TensorSpec& image) {
  const auto& [dtype, device, shape, strides] = image;
  if (dtype != DType::UInt8) {
    refuse(kName, "image ", at, " must be uint8, got ", dtype,
           "; pass it as it was decoded, or resize it with interpolate");
  }
  const int axes = shape.size();
  const std::string_view form = op.channel_axis ? "(H, W, C)" : "(C, H, W)";
  if (axes < 2 || axes > 3 || *std::min_element(shape.begin(), shape.end()) < 1) {
    refuse(kName, "image ", at, " must be ", form, " or (H, W), and not empty, got shape ", shape);
  }
  check_tensor(kName, "an image", image);
  const auto planar = [&](const Dims& list, std::int64_t missing) -> Dims {
    if (axes == 2) return {missing, list[0], list[1]};
    return op.channel_axis ? Dims{list[2], list[0], list[1]} : list;
  };
  TensorSpec source{dtype, device, planar(shape, 1), planar(strides, 0)};
  if (source.shape[0] > kMaxImageChannels) {
    const bool is_other_form = shape[op.channel_axis ? 0 : 2] <= kMaxImageChannels;
    const std::string_view advice = op.channel_axis ? "; for (C, H, W), leave channel_axis out"
                                                    : "; for (H, W, C), pass channel_axis=-1";
    refuse(kName, "image ", at, " must be ", form, " with at most 4 channels, got ", shape,
           is_other_form ? advice : "");
  }
  return source;
}

void check_like_first(const Preprocess& op, std::size_t at, const TensorSpec& image,
                      const TensorSpec& first) {
  if (image.device != first.device) {
    refuse(kName, "image ", at, " must be on ", first.device, " as image 0 is, got ", image.device);
  }
  const std::int64_t count = image.shape[0];
  if (op.channels.empty() && count != first.shape[0]) {
    refuse(kName, "image ", at, " must have ", first.shape[0], " channels as image 0 has, got ",
           count, "; to mix grey and colour images, pass channels=(0, 1, 2)");
  }
  for (const std::int64_t channel : op.channels) {
    if (channel < 0 || channel >= (count == 1 ? kMaxImageChannels : count)) {
      refuse(kName, "channels must be among the ", count, " of image ", at, ", got ", op.channels);
    }
  }
}

Rectangle box_of(const Preprocess& op, std::size_t at, const Dims& shape) {
  if (op.boxes.empty()) return {0, 0, shape[1], shape[2]};
  const auto [top, left, height, width] = op.boxes[at];
  if (std::min(top, left) < 0 || std::min(height, width) < 1 || height > shape[1] - top ||
      width > shape[2] - left) {
    refuse(kName, "box ", at, " must be a (top, left, height, width) inside its image of ",
           Dims{shape[1], shape[2]}, ", got ", Dims{top, left, height, width});
  }
  return op.boxes[at];
}

/// torchvision's rounding: a side that follows from the other is truncated.
Dims resized_sides(const Preprocess& op, std::size_t at, const Rectangle& box) {
  if (!op.sizes.empty()) return sides_of("size", op.sizes[at]);
  if (op.size.size() > 1) return sides_of("size", op.size);
  const auto scaled = [](std::int64_t side, std::int64_t times, std::int64_t over) {
    return static_cast<std::int64_t>(
        std::clamp(real(side) * real(times) / real(over), 1.0, real(kSizeLimit)));
  };
  std::int64_t shorter = std::min(box.height, box.width);
  std::int64_t longer = std::max(box.height, box.width);
  if (!op.size.empty()) {
    longer = scaled(sides_of("size", op.size)[0], longer, shorter);
    shorter = op.size[0];
  }
  if (op.max_size && (op.size.empty() || longer > *op.max_size)) {
    shorter = scaled(*op.max_size, shorter, longer);
    longer = *op.max_size;
  }
  return box.width <= box.height ? Dims{longer, shorter} : Dims{shorter, longer};
}

Rectangle crop_of(const Preprocess& op, std::size_t at, const Dims& resized) {
  const Dims sides = op.crop.empty() ? resized : sides_of("crop", op.crop);
  if (resized[0] < sides[0] || resized[1] < sides[1]) {
    refuse(kName, "crop must fit in image ", at, ", which resizes to ", resized, ", got ", sides);
  }
  const auto offset = [&](int axis) {
    const std::int64_t spare = resized[axis] - sides[axis];
    return spare / 2 + (op.crop_rounding == CropRounding::Nearest && spare % 4 == 3 ? 1 : 0);
  };
  return {offset(0), offset(1), sides[0], sides[1]};
}

Rectangle region_of(const Preprocess& op, std::size_t at, const Rectangle& crop,
                    const Dims& result) {
  const Dims sides{crop.height, crop.width};
  if (op.pad.empty() && sides != result) {
    refuse(kName, "image ", at, " resizes to ", sides, " and image 0 to ", result,
           ": give crop or pad, or size as (height, width)");
  }
  if (sides[0] > result[0] || sides[1] > result[1]) {
    refuse(kName, "pad must hold image ", at, ", which becomes ", sides, ", got ", result);
  }
  const auto offset = [&](int axis) {
    return op.pad_at == PadAt::Center ? (result[axis] - sides[axis]) / 2 : 0;
  };
  return {offset(0), offset(1), sides[0], sides[1]};
}

}  // namespace

BatchLayout batch_layout(const Preprocess& op, std::span<const ConstTensorView> images) {
  const StandardFloatMode standard;
  if (images.empty()) refuse(kName, "images must not be empty");
  check_options(op, images.size());
  BatchLayout batch;
  batch.images.reserve(images.size());
  Dims sides = op.pad.empty() ? Dims{} : sides_of("pad", op.pad);
  for (std::size_t at = 0; at < images.size(); ++at) {
    ImageLayout& image = batch.images.emplace_back();
    image.source = checked_source(op, at, images[at].spec);
    check_like_first(op, at, image.source, batch.images.front().source);
    image.box = box_of(op, at, image.source.shape);
    image.resized = resized_sides(op, at, image.box);
    image.crop = crop_of(op, at, image.resized);
    if (sides.empty()) sides = {image.crop.height, image.crop.width};
    image.region = region_of(op, at, image.crop, sides);
  }
  const TensorSpec& first = batch.images.front().source;
  const Dims shape{std::ssize(images), op.channels.empty() ? first.shape[0] : op.channels.size(),
                   sides[0], sides[1]};
  check_per_channel(op, shape[1]);
  check_shape(kName, "the output", shape);
  batch.result = (op.channels_last ? channels_last : contiguous)(op.dtype, shape, first.device);
  return batch;
}

}  // namespace transom::core
