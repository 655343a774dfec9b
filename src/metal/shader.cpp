// Writes a planner's constants out as source, and joins the embedded files to them.
#include "metal/shader.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/check.hpp"

namespace transom::metal {
namespace {

struct SourceFile {
  std::string_view name;
  std::string_view text;
};

std::string_view text_of(std::string_view file) {
  static constexpr std::array kFiles{
#include "metal_sources.inc"
  };
  const std::string name = core::concat("metal/kernels/", file, ".metal");
  return std::ranges::find(kFiles, name, &SourceFile::name)->text;
}

/// Fast math, which PyTorch can be told to use, would drop NaNs and Kahan's correction.
constexpr std::string_view kPreamble = R"(#include <metal_stdlib>
#if __METAL_VERSION__ >= 320
#pragma METAL fp math_mode(safe)
#endif
using namespace metal;
)";

std::string_view bits_type(DType dtype) {
  constexpr std::array kTypes{"uchar", "ushort", "uint", "ulong"};
  return kTypes[std::countr_zero(static_cast<unsigned>(size_of(dtype)))];
}

/// Its bits at the top of a word, or zero for an integer.
std::int64_t infinity_of(DType dtype) {
  return !is_floating(dtype) ? 0 : dtype == DType::Float16 ? 0x7c000000 : 0x7f800000;
}

}  // namespace

Shader::Shader(std::vector<std::string_view> files, DType element, const Types& types,
               bool has_flat_indices)
    : files_(std::move(files)) {
  const bool is_wide = size_of(element) == 8;
  alias("Bits", bits_type(element))
      .alias("Word", is_wide ? "ulong" : "uint")
      .alias("Key", is_wide ? "long" : "int")
      .alias("Source", bits_type(types.source))
      .alias("Result", bits_type(types.result))
      .alias("First", bits_type(types.first))
      .alias("Second", bits_type(types.second))
      .constant("kThreads", kThreads)
      .constant("kInfinity", infinity_of(element))
      .flag("kIsSigned", element >= DType::Int8)
      .flag("kFlatIndices", has_flat_indices);
}

Shader& Shader::constant(std::string_view name, std::int64_t value) {
  core::append(definitions_, "constant constexpr int ", name, " = ", value, ";\n");
  return *this;
}

Shader& Shader::flag(std::string_view name, bool value) {
  core::append(definitions_, "constant constexpr bool ", name,
               value ? " = true;\n" : " = false;\n");
  return *this;
}

Shader& Shader::alias(std::string_view name, std::string_view type) {
  core::append(definitions_, "using ", name, " = ", type, ";\n");
  return *this;
}

std::string Shader::source() const {
  std::string text = core::concat(kPreamble, definitions_, text_of("numbers"), text_of("sites"),
                                  text_of("elements"));
  for (const std::string_view file : files_) text += text_of(file);
  return text;
}

}  // namespace transom::metal
