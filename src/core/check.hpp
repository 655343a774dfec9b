// Words and throws the errors for bad arguments, and prints the public types in them.
#pragma once

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/arithmetic.hpp"
#include "transom/error.hpp"
#include "transom/operators.hpp"
#include "transom/tensor.hpp"

namespace transom {

inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }
inline std::ostream& operator<<(std::ostream& out, Mode mode) {
  return out << '\'' << name_of(mode) << '\'';
}

inline std::ostream& operator<<(std::ostream& out, Device device) {
  if (device.type == DeviceType::Cpu) return out << "cpu";
  return out << (device.type == DeviceType::Cuda ? "cuda:" : "mps:") << device.index;
}

template <class T>
std::ostream& operator<<(std::ostream& out, const SmallList<T>& list) {
  out << '(';
  for (int at = 0; at < list.size(); ++at) {
    if (at > 0) out << ", ";
    if constexpr (requires { list[at].has_value(); }) {
      list[at] ? out << *list[at] : out << "None";
    } else {
      out << list[at];
    }
  }
  return out << (list.size() == 1 ? ",)" : ")");
}

namespace core {

/// Text and whole numbers bypass the stream, which would take longer than the rest of planning.
template <class... Parts>
void append(std::string& text, const Parts&... parts) {
  const auto add = [&]<class Part>(const Part& part) {
    if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
      text += std::string_view(part);
    } else if constexpr (std::is_integral_v<Part> && sizeof(Part) > 1) {
      text += std::to_string(part);
    } else {
      std::ostringstream stream;
      stream << part;
      text += stream.str();
    }
  };
  (add(parts), ...);
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  append(text, parts...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(std::string_view op, const Parts&... parts) {
  throw ArgumentError(concat(op, ": ", parts...));
}

}  // namespace core
}  // namespace transom
