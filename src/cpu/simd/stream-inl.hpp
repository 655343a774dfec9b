// Stores that bypass the caches, for results that would not fit in them.
#if defined(TRANSOM_CPU_SIMD_STREAM_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SIMD_STREAM_INL_HPP
#undef TRANSOM_CPU_SIMD_STREAM_INL_HPP
#else
#define TRANSOM_CPU_SIMD_STREAM_INL_HPP
#endif

#include <algorithm>
#include <cstring>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

/// Whether so many elements are whole cache lines. A part of a line would be slow to stream.
template <class T>
HWY_INLINE bool is_streamable(const T* first, int64_t count) {
  return std::is_same_v<T, float> &&
         (reinterpret_cast<std::uintptr_t>(first) | count * sizeof(T)) % 64 == 0;
}

/// As store_sum. With `streams`, the vector must lie in streamable elements.
template <class T>
HWY_INLINE void store_sum(Vector<T> sums, T* to, bool streams) {
  if constexpr (std::is_same_v<T, float>) {
    if (streams) return hn::Stream(with_one_nan(sums), Tag<float>(), to);
  }
  store_sum(sums, to);
}

HWY_INLINE void stream_bytes(const std::uint8_t* from, std::uint8_t* to, int64_t bytes) {
  const auto head =
      std::min(static_cast<int64_t>(-reinterpret_cast<std::uintptr_t>(to) % 64), bytes);
  const int64_t tail = bytes - (bytes - head) % 64;
  std::memcpy(to, from, head);
  for (int64_t at = head; at < tail; at += HWY_MAX_BYTES) {
    hn::Stream(load(from + at), Tag<std::uint8_t>(), to + at);
  }
  std::memcpy(to + tail, from + tail, bytes - tail);
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
