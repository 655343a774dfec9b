// Writes a stub: the source that instantiates a device template with a planner's constants.
#include "cuda/schedule.hpp"

#include <array>
#include <utility>

#include "core/check.hpp"

namespace transom::cuda {
namespace {

using core::append;

constexpr std::size_t kUsualSourceBytes = 1536;

std::string_view spelled(bool value) { return value ? "true" : "false"; }

}  // namespace

Stub::Stub(std::string_view file, std::string_view kernel, std::string_view arguments, int threads)
    : file_(file), kernel_(kernel), arguments_(arguments), threads_(threads) {
  members_.reserve(kUsualSourceBytes);
  constant("kThreads", threads);
}

Stub& Stub::constant(std::string_view name, std::int64_t value) {
  append(members_, "  static constexpr auto ", name, " = ", value, ";\n");
  return *this;
}

Stub& Stub::enumerator(std::string_view name, std::string_view type, int value) {
  append(members_, "  static constexpr ", type, " ", name, "{", value, "};\n");
  return *this;
}

Stub& Stub::flag(std::string_view name, bool value) {
  append(members_, "  static constexpr bool ", name, " = ", spelled(value), ";\n");
  return *this;
}

Stub& Stub::alias(std::string_view name, std::string_view type) {
  append(members_, "  using ", name, " = ", type, ";\n");
  return *this;
}

Stub& Stub::alias(std::string_view name, std::string_view type,
                  std::initializer_list<std::int64_t> arguments) {
  append(members_, "  using ", name, " = ", type);
  std::string_view separator = "<";
  for (const std::int64_t argument : arguments) {
    append(members_, std::exchange(separator, ", "), argument);
  }
  append(members_, ">;\n");
  return *this;
}

Stub& Stub::alias(std::string_view name, DType dtype) {
  // In DType's order.
  constexpr std::array<std::string_view, 13> kTypes{
      "Bits<1>", "Bits<1>", "Bits<2>", "Bits<4>",  "Bits<8>", "signed char", "short",
      "int",     "Long",    "Half",    "BFloat16", "float",   "double"};
  return alias(name, kTypes[static_cast<std::size_t>(dtype)]);
}

std::string Stub::entry() const { return std::string("transom_").append(kernel_); }

std::string Stub::source(Alignment alignment) const {
  std::string text;
  text.reserve(kUsualSourceBytes);
  append(text, "constexpr bool kLoadsAligned = ", spelled(alignment.loads), ";\n");
  append(text, "constexpr bool kStoresAligned = ", spelled(alignment.stores), ";\n");
  append(text, "#include \"cuda/kernels/", file_, "\"\nusing namespace transom::cuda;\n");
  append(text, "struct Config {\n", members_);
  append(text, "  static constexpr int kResidentBlocks = ", resident_blocks_, ";\n};\n");
  append(text, "TRANSOM_KERNEL(", entry(), ", ", kernel_, ", ", arguments_, ")\n");
  return text;
}

}  // namespace transom::cuda
