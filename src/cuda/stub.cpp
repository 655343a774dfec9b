// Writes the CUDA source that instantiates a kernel's template with its planner's constants.
#include "cuda/stub.hpp"

#include <array>
#include <bit>

#include "core/check.hpp"

namespace transom::cuda {

Stub::Stub(const char* file, const char* kernel, const char* arguments, int threads)
    : file_(file), kernel_(kernel), arguments_(arguments), threads_(threads) {
  constexpr std::size_t kUsualMembers = 32;
  members_.reserve(kUsualMembers);
  constant("kThreads", threads);
}

Stub& Stub::constant(const char* name, const char* type, std::int64_t value) {
  members_.push_back({Form::Constant, name, type, value});
  return *this;
}

Stub& Stub::alias(const char* name, DType dtype) {
  // In DType's order.
  constexpr std::array kTypes{"Bits<1>",     "Bits<1>", "Bits<2>", "Bits<4>", "Bits<8>",
                              "signed char", "short",   "int",     "Long",    "Half",
                              "BFloat16",    "float",   "double"};
  return alias(name, kTypes[static_cast<std::size_t>(dtype)], std::span<const std::int64_t>());
}

Stub& Stub::alias(const char* name, const char* type, std::span<const std::int64_t> arguments) {
  members_.push_back({Form::Alias, name, type, std::ssize(arguments)});
  for (const std::int64_t argument : arguments) {
    members_.push_back({Form::Argument, nullptr, nullptr, argument});
  }
  return *this;
}

std::string Stub::entry() const { return std::string("transom_").append(kernel_); }

std::string Stub::source(Alignment alignment) const {
  using core::append;
  std::string text;
  append(text, "constexpr bool kLoadsAligned{", alignment.loads, "};\n");
  append(text, "constexpr bool kStoresAligned{", alignment.stores, "};\n");
  append(text, "#include \"cuda/kernels/", file_, "\"\n");
  append(text, "using namespace transom::cuda;\nstruct Config {\n");
  for (auto member = members_.begin(); member != members_.end(); ++member) {
    const auto [form, name, type, value] = *member;
    if (form == Form::Constant) {
      append(text, "  static constexpr ", type, " ", name, "{", value, "};\n");
      continue;
    }
    append(text, "  using ", name, " = ", type);
    for (int at = 0; at < value; ++at) append(text, at == 0 ? "<" : ", ", (++member)->value);
    append(text, value > 0 ? ">;\n" : ";\n");
  }
  append(text, "  static constexpr int kResidentBlocks{", resident_blocks_, "};\n};\n");
  append(text, "TRANSOM_KERNEL(", entry(), ", ", kernel_, ", ", arguments_, ")\n");
  return text;
}

std::size_t Stub::Hash::operator()(const Stub& stub) const {
  std::size_t hash = reinterpret_cast<std::uintptr_t>(stub.kernel_);
  for (const Member& member : stub.members_) {
    hash = std::rotl(hash, 5) + reinterpret_cast<std::uintptr_t>(member.type) +
           static_cast<std::size_t>(member.value);
  }
  return hash;
}

}  // namespace transom::cuda
