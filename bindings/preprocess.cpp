// transom.preprocess. The list of images is read here, since Python would take longer than the GPU.
#include "transom/preprocess.hpp"

#include <nanobind/stl/string_view.h>

#include <vector>

#include "core/layout.hpp"
#include "layouts.hpp"
#include "library.hpp"
#include "libtorch.hpp"
#include "module.hpp"

namespace transom::python {
namespace {

constexpr std::string_view kName = "preprocess";

/// The frames of every image or clip.
struct Images {
  std::vector<ConstTensorView> views;
  Dims leading;             // The result's axes before its channels.
  std::int64_t frames = 1;  // Of each clip.

  /// Adds the images of an array whose last `axes` are theirs, and gives its other axes.
  Dims add(const ConstTensorView& array, int axes) {
    const auto& [dtype, device, shape, strides] = array.spec;
    if (device.type == DeviceType::Metal) {
      core::refuse(kName, "images must be on the CPU or CUDA, got ", device);
    }
    const Dims outer(shape.begin(), shape.end() - axes);
    const TensorSpec image{dtype, device, Dims(shape.end() - axes, shape.end()),
                           Dims(strides.end() - axes, strides.end())};
    for (std::int64_t at = 0; at < element_count(outer); ++at) {
      std::int64_t offset = 0;
      for (std::int64_t rest = at, axis = outer.size() - 1; axis >= 0; --axis) {
        offset += rest % outer.begin()[axis] * strides.begin()[axis];
        rest /= outer.begin()[axis];
      }
      const auto* first = static_cast<const char*>(array.data);
      views.emplace_back(first == nullptr ? first : first + offset * size_of(dtype), image);
    }
    return outer;
  }
};

/// `view(name, object)` reads one array.
template <class View>
Images read_images(nb::handle given, bool is_list, const View& view) {
  Images images;
  if (!is_list) {
    const ConstTensorView batch = view("images", given);
    if (batch.spec.shape.size() < 4) {
      core::refuse(kName,
                   "images must be a batch of 4 axes or more, or a list, got an array of shape ",
                   batch.spec.shape, "; pass one image as [image], and (N, H, W) as list(images)");
    }
    images.leading = images.add(batch, 3);
    if (images.leading.size() > 1) images.frames = images.leading[images.leading.size() - 1];
    return images;
  }
  const nb::tuple list(given);
  images.views.reserve(list.size());
  Dims clip;
  for (std::size_t at = 0; at < list.size(); ++at) {
    const ConstTensorView array = view(core::concat("image ", at), list[at]);
    const Dims outer =
        images.add(array, array.spec.shape.size() == 4 ? 3 : array.spec.shape.size());
    if (at == 0) clip = outer;
    if (outer != clip) {
      core::refuse(kName, "image ", at, " must have as many frames as image 0, got shape ",
                   array.spec.shape);
    }
  }
  images.frames = element_count(clip);
  images.leading = {static_cast<std::int64_t>(list.size())};
  if (!clip.empty()) images.leading.push_back(images.frames);
  return images;
}

/// An empty list means "none" to the core, so it must not stand for an empty sequence.
template <class Read>
auto read_optional(const Argument& argument, Read read) {
  if (argument.is_none()) return decltype((argument.*read)()){};
  const auto values = (argument.*read)();
  if (values.empty()) argument.refuse("must not be empty");
  return values;
}

std::vector<double> read_statistics(const Argument& argument) {
  const SmallList<double> values = read_optional(argument, &Argument::reals);
  return {values.begin(), values.end()};
}

DType read_dtype(const Argument& argument) {
  if (const auto dtype = dtype_named(argument.text())) return *dtype;
  argument.refuse("must be uint8, int64 or a floating dtype");
}

/// Whether it is the second of two words.
bool read_choice(const Argument& argument, std::string_view first, std::string_view second) {
  if (argument.text() != first && argument.text() != second) {
    argument.refuse("must be '", first, "' or '", second, "'");
  }
  return argument.text() == second;
}

/// Repeats each clip's entry for its frames.
template <class Read>
auto read_per_image(std::string_view name, nb::handle value, const Images& images, Read read) {
  std::vector<decltype(read(std::declval<Argument>()))> entries;
  const Argument all(kName, name, value);
  if (all.is_none() || images.views.empty()) return entries;
  if (!all.is_sequence()) all.wrong_type("a sequence with an entry for each image");
  if (const std::int64_t count = std::ssize(images.views) / images.frames; all.size() != count) {
    core::refuse(kName, name, " must have an entry for each of ", count,
                 images.frames == 1 ? " images, got " : " clips, got ", all.size());
  }
  entries.reserve(images.views.size());
  for (const nb::handle entry : value) {
    entries.insert(entries.end(), images.frames, read(Argument(kName, name, entry)));
  }
  return entries;
}

Dims read_tuple(const Argument& entry, int length, std::string_view form) {
  const Dims values = entry.integers();
  if (values.size() != length) entry.refuse("must hold a ", form, " for each image");
  return values;
}

/// `options` has the keywords of transom.preprocess, but for `return_regions` and `out`.
Preprocess read_options(const nb::dict& options, const Images& images) {
  const auto given = [&](const char* name) { return Argument(kName, name, options[name]); };
  const auto integers = [&](const char* name) {
    return read_optional(given(name), &Argument::integers);
  };
  const Argument size = given("size");
  const bool is_per_image = size.is_sequence() && size.size() > 0 && size[0].is_sequence();
  return {
      .size = is_per_image ? Dims{} : integers("size"),
      .mode = given("mode").mode(),
      .antialias = given("antialias").optional(&Argument::flag),
      .crop = integers("crop"),
      .mean = read_statistics(given("mean")),
      .std = read_statistics(given("std")),
      .dtype = read_dtype(given("dtype")),
      .channels_last = given("channels_last").flag(),
      .channel_axis = given("channel_axis").optional(&Argument::integer),
      .channels = integers("channels"),
      .sizes = read_per_image(
          "size", is_per_image ? nb::object(options["size"]) : nb::none(), images,
          [](const Argument& entry) { return read_tuple(entry, 2, "(height, width)"); }),
      .boxes = read_per_image("boxes", options["boxes"], images,
                              [](const Argument& entry) {
                                const Dims box = read_tuple(entry, 4, "(top, left, height, width)");
                                return Rectangle{box[0], box[1], box[2], box[3]};
                              }),
      .flips = read_per_image("flips", options["flips"], images,
                              [](const Argument& entry) { return entry.flag(); }),
      .max_size = given("max_size").optional(&Argument::integer),
      .crop_rounding = read_choice(given("crop_rounding"), "nearest", "down")
                           ? CropRounding::Down
                           : CropRounding::Nearest,
      .pad = integers("pad"),
      .pad_at = read_choice(given("pad_at"), "end", "center") ? PadAt::Center : PadAt::End,
      .fill = integers("fill"),
  };
}

/// The (N, C, h, w) result, with the images' own leading axes in the place of N.
TensorSpec with_leading_axes(const TensorSpec& flat, const Dims& leading) {
  TensorSpec spec = contiguous(flat.dtype, leading, flat.device);
  for (int axis = 0; axis < leading.size(); ++axis) spec.strides[axis] *= flat.strides[0];
  for (int axis = 1; axis < 4; ++axis) {
    spec.shape.push_back(flat.shape[axis]);
    spec.strides.push_back(flat.strides[axis]);
  }
  return spec;
}

/// The caller's `out` as the core takes it, in the memory format that it has.
TensorSpec flattened(const TensorSpec& out, const TensorSpec& flat, const Dims& leading) {
  core::check_matches(kName, "out", out, with_leading_axes(flat, leading));
  for (const auto format : {contiguous, channels_last}) {
    TensorSpec dense = format(flat.dtype, flat.shape, flat.device);
    if (core::is_same_layout(out, with_leading_axes(dense, leading))) return dense;
  }
  core::refuse(kName, "out must be dense, got strides ", out.strides);
}

/// One for each image or clip.
nb::list regions_of(const Preprocess& op, const Images& images) {
  const std::vector<Rectangle> regions = preprocess_regions(op, images.views);
  nb::list list;
  for (std::size_t at = 0; at < regions.size(); at += images.frames) {
    const auto [top, left, height, width] = regions[at];
    list.append(to_tuple({top, left, height, width}));
  }
  return list;
}

nb::object run(nb::handle given, nb::handle options, nb::handle gives_regions, nb::handle out) {
  const bool is_list = Argument(kName, "images", given).is_sequence();
  if (is_list && nb::len(given) == 0) {
    core::refuse(kName, "images must hold at least one image, got none");
  }
  const Library& library =
      is_list ? library_of({kName, "image 0"}, given[0]) : library_of({kName, "images"}, given);
  std::vector<nb::object> owners;
  const Images images = read_images(given, is_list, [&](std::string_view name, nb::handle object) {
    Array array = library.view({kName, name}, object, Access::Read);
    owners.push_back(std::move(array.owner));
    return array.view;
  });
  const Preprocess op = read_options(nb::cast<nb::dict>(options), images);
  const TensorSpec flat = preprocess_output(op, images.views);
  const bool has_regions = Argument(kName, "return_regions", gives_regions).flag();
  const Array output = out.is_none() ? library.allocate(with_leading_axes(flat, images.leading))
                                     : library.view({kName, "out"}, out, Access::Write);
  const TensorView result{output.view.data, flattened(output.view.spec, flat, images.leading)};
  const auto [context, workspace] =
      context_in(library, flat.device, preprocess_workspace_bytes(images.views));
  {
    const libtorch::ProfilerRange range(kName, false);
    const ReleasedGil released;
    preprocess(op, images.views, result, context);
  }
  if (!out.is_none()) library.mark_written(output);
  library.finish(flat.device);
  return has_regions ? nb::make_tuple(output.owner, regions_of(op, images)) : output.owner;
}

nb::tuple result_layout(nb::handle layouts, bool is_list, const nb::dict& options) {
  const Images images = read_images(layouts, is_list, [](std::string_view name, nb::handle layout) {
    return ConstTensorView{nullptr, read_layout(kName, name, layout)};
  });
  const TensorSpec flat = preprocess_output(read_options(options, images), images.views);
  return write_layout(with_leading_axes(flat, images.leading));
}

}  // namespace

void define_preprocess(nb::module_& module) {
  define(module, "preprocess", run);
  module.def("preprocess_layout", result_layout);
}

}  // namespace transom::python
