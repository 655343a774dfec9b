// Words and throws the errors for bad arguments, and prints the public types in them.
#pragma once

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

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
  return device.type == DeviceType::Cpu ? out << "cpu" : out << "cuda:" << device.index;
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

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(std::string_view op, const Parts&... parts) {
  throw ArgumentError(concat(op, ": ", parts...));
}

}  // namespace core
}  // namespace transom
