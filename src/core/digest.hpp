// A short digest of text, which names and checks the entries of the disk cache.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace transom::core {

/// 128-bit FNV-1a as 32 hexadecimal digits. It guards against accidents, not adversaries.
inline std::string digest(std::string_view bytes) {
  using Wide = unsigned __int128;
  constexpr Wide kPrime = (Wide{1} << 88U) + 0x13b;
  Wide hash = (Wide{0x6c62272e07bb0142} << 64U) + 0x62b821756295c58d;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * kPrime;
  std::string text(32, '0');
  for (char& digit : text) {
    digit = "0123456789abcdef"[static_cast<std::size_t>(hash & 15U)];
    hash >>= 4U;
  }
  return text;
}

}  // namespace transom::core
