// Descriptions of the window operators. Arguments mean what they do in torch.nn.functional.
// A list holds one entry per spatial axis, or one entry for all of them.
//
// A struct is its operator's one record. Its family's name, the reduction that folds its windows
// and the names of its members are all that the library, its bindings and Python know of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "transom/tensor.hpp"

namespace transom {

struct Padding {
  enum class Form : std::int32_t { Symmetric, PerSide, Same };

  Form form = Form::Symmetric;
  Dims before{0};
  Dims after{0};

  /// At most half the kernel, as in PyTorch.
  static Padding symmetric(const Dims& amount) { return {Form::Symmetric, amount, amount}; }
  /// Each side less than the window's span.
  static Padding per_side(const Dims& before, const Dims& after) {
    return {Form::PerSide, before, after};
  }
  /// Output = ceil(input / stride), with the odd element at the end.
  static Padding same() { return {Form::Same}; }
};

/// How max pooling records the element that won each window.
enum class Indices : std::int32_t {
  None,
  /// PyTorch's int64 position in the input plane; -1 for a window wholly in padding.
  Flat,
  /// The tap's number in its window, in the narrowest integer that holds it (one byte for up to
  /// 255 taps); all ones for a window wholly in padding. The cheapest input for a gradient.
  Offsets,
};

struct MaxPool {
  static constexpr std::string_view kFamily = "max_pool";
  static constexpr std::string_view kReduction = "max";

  int rank = 2;
  Dims kernel_size{};
  Dims stride{};  ///< Empty means kernel_size.
  Padding padding{};
  Dims dilation{1};
  bool ceil_mode = false;
  Indices indices = Indices::None;
};

struct AvgPool {
  static constexpr std::string_view kFamily = "avg_pool";
  static constexpr std::string_view kReduction = "average";

  int rank = 2;
  Dims kernel_size{};
  Dims stride{};  ///< Empty means kernel_size.
  Padding padding{};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override{};
};

/// An empty entry keeps that axis's size.
using OutputSize = SmallList<std::optional<std::int64_t>>;

struct AdaptiveMaxPool {
  static constexpr std::string_view kFamily = "adaptive_max_pool";
  static constexpr std::string_view kReduction = "max";

  int rank = 2;
  OutputSize output_size{};
  Indices indices = Indices::None;
};

struct AdaptiveAvgPool {
  static constexpr std::string_view kFamily = "adaptive_avg_pool";
  static constexpr std::string_view kReduction = "average";

  int rank = 2;
  OutputSize output_size{};
};

enum class Mode : std::int32_t {
  Nearest,
  NearestExact,
  Linear,
  Bilinear,
  Trilinear,
  Bicubic,
  Area,
  Lanczos,
};

/// PyTorch's spelling, such as "nearest-exact".
std::string_view name_of(Mode mode);

/// Takes exactly one of `size` and `scale_factor`. The input is (N, C, spatial axes...).
struct Interpolate {
  static constexpr std::string_view kFamily = "interpolate";
  static constexpr std::string_view kReduction = "resize";

  Dims size{};
  SmallList<double> scale_factor{};
  Mode mode = Mode::Nearest;
  std::optional<bool> align_corners{};
  bool recompute_scale_factor = false;
  bool antialias = false;
};

using Operator = std::variant<MaxPool, AvgPool, AdaptiveMaxPool, AdaptiveAvgPool, Interpolate>;

/// The name in torch.nn.functional, such as "max_pool2d".
std::string name_of(const Operator& op);

Dims output_shape(const Operator& op, const Dims& input_shape);
Dims linear_output_shape(const Dims& input_shape, const Dims& weight_shape);

}  // namespace transom
