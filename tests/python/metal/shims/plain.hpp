// What Metal gives every shader, for a C++ compiler that knows no address spaces.
#pragma once

#define device
#define thread
#define constant const
#define __METAL_VERSION__ 310

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;

namespace metal {

enum class mem_flags { mem_threadgroup };

template <class To, class From>
inline To as_type(From from) {
  static_assert(sizeof(To) == sizeof(From), "as_type keeps the size");
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline uint mulhi(uint a, uint b) { return uint((ulong(a) * b) >> 32); }

}  // namespace metal

/// Converts to the type of whichever buffer it is passed as.
struct AnyBuffer {
  void* address;

  template <class T>
  operator T*() const {
    return static_cast<T*>(address);
  }
};
