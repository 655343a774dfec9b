// A thread's floating-point mode: how it rounds, and whether it takes subnormal numbers for zero.
#pragma once

#include <cstdint>

namespace transom::core {

/// While it lives, this thread rounds to nearest, keeps subnormal numbers and traps on nothing.
/// All planning and all kernels run under one, on every thread.
class StandardFloatMode {
 public:
  StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode();

 private:
  std::uint64_t before_;
  std::uint64_t outer_ = 0;  // What an enclosing scope had replaced.
};

/// While it lives, this thread is back in the mode that a StandardFloatMode replaced. It is for
/// calling the caller's code, which may start threads that inherit the mode and keep it.
class CallersFloatMode {
 public:
  CallersFloatMode();
  CallersFloatMode(const CallersFloatMode&) = delete;
  CallersFloatMode& operator=(const CallersFloatMode&) = delete;
  ~CallersFloatMode();
};

}  // namespace transom::core
