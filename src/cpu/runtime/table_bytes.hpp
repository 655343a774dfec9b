// Adds up the memory of a program's tables, for core::Program::table_bytes.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

namespace transom::cpu {

template <class T>
concept HasTables = requires(const T& owner) {
  owner.table_bytes();
};

template <HasTables T>
std::size_t heap_bytes(const T& owner) {
  return owner.table_bytes();
}

template <class T>
std::size_t heap_bytes(const std::optional<T>& part) {
  return part ? heap_bytes(*part) : 0;
}

template <class T>
std::size_t heap_bytes(const std::vector<T>& table) {
  std::size_t bytes = table.capacity() * sizeof(T);
  if constexpr (HasTables<T>) {
    for (const T& entry : table) bytes += entry.table_bytes();
  }
  return bytes;
}

template <class T, std::size_t kCount>
std::size_t heap_bytes(const std::array<T, kCount>& parts) {
  std::size_t bytes = 0;
  for (const T& part : parts) bytes += heap_bytes(part);
  return bytes;
}

template <class First, class Second, class... Rest>
std::size_t heap_bytes(const First& first, const Second& second, const Rest&... rest) {
  return ((heap_bytes(first) + heap_bytes(second)) + ... + heap_bytes(rest));
}

}  // namespace transom::cpu
