// transom.preprocess. The list of images is read here, since Python would take longer than the GPU.
#include "transom/preprocess.hpp"

#include <vector>

#include "library.hpp"
#include "module.hpp"

namespace transom::python {
namespace {

constexpr std::string_view kName = "preprocess";

struct Images {
  const Library* library = nullptr;
  std::vector<nb::object> owners;
  std::vector<ConstTensorView> views;
};

void refuse_metal(Device device) {
  if (device.type == DeviceType::Metal) {
    core::refuse(kName, "images must be on the CPU or CUDA, got ", device);
  }
}

Images read_list(const nb::tuple& list) {
  if (list.empty()) core::refuse(kName, "images must hold at least one image, got none");
  Images images{&library_of({kName, "image 0"}, list[0]), {}, {}};
  images.owners.reserve(list.size());
  images.views.reserve(list.size());
  for (const nb::handle object : list) {
    const std::string name = "image " + std::to_string(images.views.size());
    Array image = images.library->view({kName, name}, object, Access::Read);
    refuse_metal(image.view.spec.device);
    images.views.emplace_back(image.view);
    images.owners.push_back(std::move(image.owner));
  }
  return images;
}

Images read_batch(nb::handle object) {
  const Role role{kName, "images"};
  const Library& library = library_of(role, object);
  const auto [owner, batch] = library.view(role, object, Access::Read);
  const auto& [dtype, device, shape, strides] = batch.spec;
  refuse_metal(device);
  if (shape.size() != 4) {
    core::refuse(kName, "images must be an (N, C, H, W) batch or a list of (C, H, W) images, got ",
                 "an array of shape ", shape);
  }
  const TensorSpec image{dtype, device, Dims(shape.begin() + 1, shape.end()),
                         Dims(strides.begin() + 1, strides.end())};
  Images images{&library, {owner}, {}};
  for (std::int64_t at = 0; at < shape[0]; ++at) {
    images.views.emplace_back(static_cast<char*>(batch.data) + at * strides[0] * size_of(dtype),
                              image);
  }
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
  argument.refuse("must be uint8 or a floating dtype");
}

nb::object run(nb::handle batch, nb::handle size, nb::handle mode, nb::handle antialias,
               nb::handle crop, nb::handle mean, nb::handle std, nb::handle dtype,
               nb::handle channels_last) {
  const Preprocess op{Argument(kName, "size", size).integers(),
                      Argument(kName, "mode", mode).mode(),
                      Argument(kName, "antialias", antialias).optional(&Argument::flag),
                      read_optional({kName, "crop", crop}, &Argument::integers),
                      read_statistics({kName, "mean", mean}),
                      read_statistics({kName, "std", std}),
                      read_dtype({kName, "dtype", dtype}),
                      Argument(kName, "channels_last", channels_last).flag()};
  const bool is_list = Argument(kName, "images", batch).is_sequence();
  const Images images = is_list ? read_list(nb::tuple(batch)) : read_batch(batch);
  const Library& library = *images.library;
  const Array output = library.allocate(preprocess_output(op, images.views));
  const Device device = output.view.spec.device;
  const auto [context, workspace] =
      context_in(library, device, preprocess_workspace_bytes(images.views));
  {
    const ReleasedGil released;
    preprocess(op, images.views, output.view, context);
  }
  library.finish(device);
  return output.owner;
}

}  // namespace

void define_preprocess(nb::module_& module) { define(module, "preprocess", run); }

}  // namespace transom::python
