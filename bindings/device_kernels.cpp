// Unboxes the dispatcher's calls, runs them or hands them back, and lists the operators taken.
#include "device_kernels.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <functional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "aten_calls.hpp"
#include "core/planned.hpp"
#include "metal.hpp"
#include "module.hpp"
#include "switch.hpp"

namespace transom::python {
namespace {

using at::Tensor;
using libtorch::Boxed;
using libtorch::IntList;
using libtorch::OwnedTensor;
using TensorPair = std::tuple<Tensor, Tensor>;

/// The result, and max pooling's indices.
using Results = std::array<OwnedTensor, 2>;

Results results_of(const Tensor& tensor) { return {libtorch::adopt(tensor), nullptr}; }

Results results_of(const TensorPair& pair) {
  return {libtorch::adopt(std::get<0>(pair)), libtorch::adopt(std::get<1>(pair))};
}

/// Owns an argument that the dispatcher has passed.
template <class Parameter>
struct Unboxed;

template <>
struct Unboxed<const Tensor&> {
  explicit Unboxed(Boxed boxed) : tensor(std::bit_cast<Tensor*>(boxed)) {}
  [[nodiscard]] const Tensor& get() const { return *tensor; }
  OwnedTensor tensor;
};

template <>
struct Unboxed<IntList> {
  explicit Unboxed(Boxed boxed) : values(libtorch::unbox_list(boxed)) {}
  [[nodiscard]] IntList get() const { return {values.data(), values.size()}; }
  std::vector<std::int64_t> values;
};

template <>
struct Unboxed<bool> {
  explicit Unboxed(Boxed boxed) : value(static_cast<std::uint8_t>(boxed) != 0) {}
  [[nodiscard]] bool get() const { return value; }
  bool value;
};

template <class Number>
struct Unboxed<std::optional<Number>> {
  explicit Unboxed(Boxed boxed) {
    if (const auto inner = libtorch::unbox_optional(boxed)) value = std::bit_cast<Number>(*inner);
  }
  [[nodiscard]] std::optional<Number> get() const { return value; }
  std::optional<Number> value;
};

Results run(const aten::Call& call, const Tensor& source) {
  const PlanOptions options{call.result ? &*call.result : nullptr,
                            call.indices ? &call.indices->spec : nullptr};
  const Plan plan = call.forward_input
                        ? Plan::backward(call.op, *call.forward_input, call.source.spec, options)
                        : Plan::forward(call.op, call.source.spec, options);
  const Device device = call.source.spec.device;
  libtorch::NewTensor result = libtorch::allocate(plan.result());
  libtorch::NewTensor indices;
  if (plan.indices() && !call.indices) indices = libtorch::allocate(*plan.indices());
  const Buffers buffers{call.source.data, result.view.data,
                        call.indices ? call.indices->data : indices.view.data};
  const core::Backend& backend = core::backend_for(device.type);
  const std::int64_t compiled = backend.compiled_kernels();
  if (device.type == DeviceType::Metal) {
    run_on_metal(plan, buffers);
  } else {
    const auto [context, workspace] = OwningContext<libtorch::NewTensor>(
        libtorch::context_on(device), device, plan.workspace_bytes(), libtorch::allocate);
    plan.run(buffers, context);
  }
  if (backend.compiled_kernels() != compiled && !call.forward_input &&
      libtorch::is_grad_enabled() && libtorch::requires_grad(source)) {
    core::anticipate_gradient(call.op, call.source.spec, plan.result());
  }
  return {std::move(result.owner), std::move(indices.owner)};
}

constexpr std::uint32_t bit_of(DType dtype) { return 1U << static_cast<unsigned>(dtype); }

/// One of PyTorch's operators on one device.
class Kernel {
 public:
  Kernel(NamedOperator& named, Pass pass, DeviceType device)
      : named_(named), pass_(pass), device_(device) {
    dtypes_ = bit_of(DType::Float32) | bit_of(DType::Float64);
    // The gradient of pooling has the forward's dtypes, and is not safe to try on our indices.
    if (device != DeviceType::Cpu || (pass == Pass::Backward && !named.resizes())) {
      dtypes_ |= bit_of(DType::Float16) | bit_of(DType::BFloat16);
    }
  }
  virtual ~Kernel() = default;

  virtual void call(Boxed* stack) = 0;

  [[nodiscard]] bool is_known_forward(const NamedOperator& named, const TensorSpec& input) const {
    return &named == &named_ && pass_ == Pass::Forward && input.device.type == device_ &&
           (dtypes_ & bit_of(input.dtype)) != 0;
  }

 protected:
  template <class Translate, class Stock>
  Results ours_or_pytorchs(const Tensor& first, const Translate& translate, const Stock& stock) {
    if (!is_enabled() || libtorch::has_names(first)) return stock();
    std::string_view problem = "no kernel for these arguments";
    Device device;
    try {
      const aten::Call call = translate();
      if (call.has_empty_items()) return stock();
      device = call.source.spec.device;
      if (!is_left_to_pytorch(device)) {
        const libtorch::ProfilerRange range(named_.name, pass_ == Pass::Backward);
        Results results = run(call, first);
        if ((dtypes_ & bit_of(call.source.spec.dtype)) == 0) check_dtype(call, results, stock);
        named_.count_call(pass_);
        return results;
      }
      problem = unavailable(device);
    } catch (const ArgumentError&) {
    } catch (const DeviceError& error) {
      leave_to_pytorch(device, error.what());
      problem = unavailable(device);
    }
    Results results = stock();  // A wrong call gets PyTorch's own error here.
    const std::string reason = core::concat(named_.name, ": ", problem);
    count_hand_off(reason);
    // PyTorch would make an ArgumentError a ValueError or a RuntimeError, by the way it was called.
    if (const auto refusal = strict_refusal(reason)) throw std::runtime_error(*refusal);
    return results;
  }

 private:
  static std::string_view unavailable(Device gpu) {
    return gpu.type == DeviceType::Cuda ? "CUDA is unavailable" : "Metal is unavailable";
  }

  /// Keeps PyTorch's error for a dtype that it lacks. Releases differ, so it is asked once.
  void check_dtype(const aten::Call& call, const Results& ours,
                   const std::function<Results()>& stock) {
    const Dims shape = libtorch::view_of(*ours[0], Access::Read)->spec.shape;
    // PyTorch may copy, or do nothing, in a dtype that it lacks.
    const bool copies = named_.resizes() && shape == call.source.spec.shape;
    std::atomic<std::uint32_t>& known = copies ? copied_dtypes_ : dtypes_;
    if ((known & bit_of(call.source.spec.dtype)) != 0) return;
    try {
      stock();
    } catch (const std::exception& error) {
      if (std::string_view(error.what()).find("not implemented for") != std::string_view::npos) {
        throw;
      }
      return;  // One of PyTorch's defects, which says nothing of the dtype.
    }
    if (element_count(shape) > 0) known |= bit_of(call.source.spec.dtype);
  }

  NamedOperator& named_;
  Pass pass_;
  DeviceType device_;
  std::atomic<std::uint32_t> dtypes_;
  std::atomic<std::uint32_t> copied_dtypes_ = 0;
};

template <class Result, class... Parameters>
class TypedKernel final : public Kernel {
 public:
  using Translate = aten::Call (*)(const aten::Form&, Parameters...);
  using Stock = Result (*)(Parameters...);

  TypedKernel(NamedOperator& named, Pass pass, DeviceType device, aten::Form form,
              Translate translate, Stock stock)
      : Kernel(named, pass, device), form_(form), translate_(translate), stock_(stock) {}

  void call(Boxed* stack) override {
    for (OwnedTensor& result : unbox_and_call(stack, std::index_sequence_for<Parameters...>())) {
      if (result) *stack++ = std::bit_cast<Boxed>(result.release());
    }
  }

 private:
  template <std::size_t... kAt>
  Results unbox_and_call(const Boxed* stack, std::index_sequence<kAt...> /*places*/) {
    const std::tuple<Unboxed<Parameters>...> arguments(stack[kAt]...);
    return ours_or_pytorchs(
        std::get<0>(arguments).get(),
        [&] { return translate_(form_, std::get<kAt>(arguments).get()...); },
        [&] { return results_of(stock_(std::get<kAt>(arguments).get()...)); });
  }

  aten::Form form_;
  Translate translate_;
  Stock stock_;
};

constexpr std::size_t kMostKernels = 96;

// Filled once, and never destroyed.
std::array<Kernel*, kMostKernels> kernels{};
std::size_t kernel_count = 0;

/// The dispatcher passes a kernel no state, so each needs a function of its own.
template <std::size_t... kAt>
constexpr auto entry_points(std::index_sequence<kAt...> /*places*/) {
  return std::array<libtorch::BoxedKernel, kMostKernels>{
      [](Boxed* stack, std::uint64_t, std::uint64_t) { kernels[kAt]->call(stack); }...};
}

// In DeviceType's order: the dispatcher's keys, and the namespaces of PyTorch's own kernels.
constexpr std::array kKeys{"CPU", "CUDA", "MPS"};
constexpr std::array kScopes{"cpu", "cuda", "mps"};

class Installer {
 public:
  Installer(DeviceType device, nb::handle is_taken) : device_(device), is_taken_(is_taken) {}

  /// Adds `aten_name` and its gradient.
  template <class Result = Tensor, class Forward, class Backward>
  void add(const std::string& aten_name, std::string_view name, aten::Form form, Forward forward,
           Backward backward) {
    NamedOperator& named = operator_named(nb::cast(name));
    add_pass<Result>(aten_name, named, Pass::Forward, form, forward);
    add_pass<Tensor>(aten_name + "_backward", named, Pass::Backward, form, backward);
  }

  /// The operators that this release lacks, has with other parameters, or another library took.
  std::vector<std::string> left_out;

 private:
  template <class Result, class... Parameters>
  void add_pass(const std::string& aten_name, NamedOperator& named, Pass pass, aten::Form form,
                aten::Call (*translate)(const aten::Form&, Parameters...)) {
    static constexpr auto kEntryPoints = entry_points(std::make_index_sequence<kMostKernels>());
    const auto stock = libtorch::find_function<Result, Parameters...>(
        kScopes[static_cast<std::size_t>(device_)], aten_name);
    if (stock == nullptr || is_taken_(aten_name).is(Py_True)) return left_out.push_back(aten_name);
    kernels.at(kernel_count) =
        new TypedKernel<Result, Parameters...>(named, pass, device_, form, translate, stock);
    libtorch::register_kernel(aten_name.c_str(), kKeys[static_cast<std::size_t>(device_)],
                              kEntryPoints[kernel_count++]);
  }

  DeviceType device_;
  nb::handle is_taken_;
};

void add_pooling(Installer& installer, int rank) {
  const auto name = [&](std::string_view family) { return core::concat(family, rank, 'd'); };
  installer.add<TensorPair>(name("max_pool") + "_with_indices", name("max_pool"), {rank},
                            aten::max_pool, aten::max_pool_backward);
  installer.add(name("avg_pool"), name("avg_pool"), {rank}, aten::avg_pool,
                aten::avg_pool_backward);
  installer.add<TensorPair>(name("adaptive_max_pool"), name("adaptive_max_pool"), {rank},
                            aten::adaptive_max_pool, aten::adaptive_max_pool_backward);
  installer.add(name("_adaptive_avg_pool"), name("adaptive_avg_pool"), {rank},
                aten::adaptive_avg_pool, aten::adaptive_avg_pool_backward);
}

struct Filter {
  const char* aten_name;
  Mode mode;
  bool antialias = false;
};

template <class... Scale>
void add_resizes(Installer& installer, std::initializer_list<Filter> filters) {
  using Resizes = aten::Resizes<Scale...>;
  constexpr int kRank = sizeof...(Scale);
  for (const auto& [family, mode] : {std::pair("upsample_nearest", Mode::Nearest),
                                     std::pair("_upsample_nearest_exact", Mode::NearestExact)}) {
    installer.add(core::concat(family, kRank, 'd'), "interpolate", {kRank, mode}, Resizes::nearest,
                  Resizes::nearest_backward);
  }
  for (const auto& [aten_name, mode, antialias] : filters) {
    installer.add(aten_name, "interpolate", {kRank, mode, antialias}, Resizes::filtered,
                  Resizes::filtered_backward);
  }
}

/// PyTorch's 1d pooling reaches the 2d operators.
std::vector<std::string> install(std::string_view key, nb::handle is_taken) {
  using Scale = std::optional<double>;
  Installer installer(static_cast<DeviceType>(std::ranges::find(kKeys, key) - kKeys.begin()),
                      is_taken);
  add_pooling(installer, 2);
  add_pooling(installer, 3);
  add_resizes<Scale>(installer, {{"upsample_linear1d", Mode::Linear}});
  add_resizes<Scale, Scale>(installer, {{"upsample_bilinear2d", Mode::Bilinear},
                                        {"upsample_bicubic2d", Mode::Bicubic},
                                        {"_upsample_bilinear2d_aa", Mode::Bilinear, true},
                                        {"_upsample_bicubic2d_aa", Mode::Bicubic, true},
                                        {"_upsample_lanczos2d_aa", Mode::Lanczos, true}});
  add_resizes<Scale, Scale, Scale>(installer, {{"upsample_trilinear3d", Mode::Trilinear}});
  return installer.left_out;
}

}  // namespace

bool pytorch_has_dtype(const NamedOperator& named, const TensorSpec& input) {
  return std::any_of(kernels.begin(), kernels.begin() + kernel_count,
                     [&](const Kernel* kernel) { return kernel->is_known_forward(named, input); });
}

void define_device_kernels(nb::module_& module) { module.def("install_device_kernels", install); }

}  // namespace transom::python
