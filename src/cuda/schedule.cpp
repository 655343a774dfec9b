// Writes a stub: the source that instantiates a device template with a planner's constants.
#include "cuda/schedule.hpp"

#include <array>

#include "core/check.hpp"

namespace transom::cuda {

Stub::Stub(std::string_view file, std::string_view kernel, std::string_view arguments, int threads)
    : file_(file), kernel_(kernel), arguments_(arguments), threads_(threads) {
  constant("kThreads", threads);
}

Stub& Stub::constant(std::string_view name, std::string_view value) {
  members_.append("  static constexpr auto ").append(name).append(" = ").append(value) += ";\n";
  return *this;
}

Stub& Stub::constant(std::string_view name, std::int64_t value) {
  return constant(name, std::to_string(value));
}

Stub& Stub::flag(std::string_view name, bool value) {
  return constant(name, value ? "true" : "false");
}

Stub& Stub::alias(std::string_view name, std::string_view type) {
  members_.append("  using ").append(name).append(" = ").append(type) += ";\n";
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

std::string Stub::source(bool loads_aligned, bool stores_aligned) const {
  return core::concat(std::boolalpha, "constexpr bool kLoadsAligned = ", loads_aligned, ";\n",
                      "constexpr bool kStoresAligned = ", stores_aligned, ";\n",
                      "#include \"cuda/kernels/", file_, "\"\n",
                      "using namespace transom::cuda;\n",  //
                      "struct Config {\n", members_,
                      "  static constexpr int kResidentBlocks = ", resident_blocks_, ";\n};\n",
                      "TRANSOM_KERNEL(", entry(), ", ", kernel_, ", ", arguments_, ")\n");
}

}  // namespace transom::cuda
