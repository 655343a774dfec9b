// Plain strided views of memory that the caller owns.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "transom/error.hpp"

namespace transom {

enum class DType : std::int32_t {
  Bool,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

constexpr int size_of(DType dtype) {
  constexpr std::array kSizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<std::size_t>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }

/// NumPy's spelling, such as "float32".
std::string_view name_of(DType dtype);

/// Metal's plans run only from Python, on PyTorch's `mps` tensors.
enum class DeviceType : std::int32_t { Cpu, Cuda, Metal };

struct Device {
  DeviceType type = DeviceType::Cpu;
  std::int32_t index = 0;

  bool operator==(const Device&) const = default;
};

/// A list of at most eight values that never allocates.
template <class T>
class SmallList {
 public:
  static constexpr int kCapacity = 8;

  SmallList() = default;
  constexpr SmallList(std::initializer_list<T> values) : SmallList(values.begin(), values.end()) {}
  constexpr SmallList(const T* first, const T* last) {
    for (; first != last; ++first) push_back(*first);
  }

  constexpr void push_back(T value) {
    if (size_ == kCapacity) throw ArgumentError("transom: a shape may have at most 8 axes");
    (*this)[size_++] = value;
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  constexpr T& operator[](int at) { return values_[static_cast<std::size_t>(at)]; }
  const T& operator[](int at) const { return values_[static_cast<std::size_t>(at)]; }
  [[nodiscard]] const T* begin() const { return values_.data(); }
  [[nodiscard]] const T* end() const { return values_.data() + size_; }

  bool operator==(const SmallList& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<T, kCapacity> values_{};
  int size_ = 0;
};

using Dims = SmallList<std::int64_t>;

/// Everything about a tensor but its address. Strides count elements. Those of a tensor that is
/// only read may be zero or negative.
struct TensorSpec {
  DType dtype = DType::Float32;
  Device device;
  Dims shape;
  Dims strides;

  bool operator==(const TensorSpec&) const = default;
};

/// A dense tensor whose last axis varies fastest.
TensorSpec contiguous(DType dtype, const Dims& shape, Device device = {});

/// A dense (N, C, ...) tensor whose channels vary fastest.
TensorSpec channels_last(DType dtype, const Dims& shape, Device device = {});

std::int64_t element_count(const Dims& shape);

/// `data` is the address of the element at index (0, 0, ...).
struct TensorView {
  void* data = nullptr;
  TensorSpec spec;
};

struct ConstTensorView {
  const void* data = nullptr;
  TensorSpec spec;

  ConstTensorView() = default;
  ConstTensorView(const void* address, const TensorSpec& layout) : data(address), spec(layout) {}
  // NOLINTNEXTLINE(google-explicit-constructor): converts as T* does to const T*.
  ConstTensorView(const TensorView& view) : data(view.data), spec(view.spec) {}
};

}  // namespace transom
