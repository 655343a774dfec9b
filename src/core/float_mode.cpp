// Reads and sets the processor's floating-point mode.
// None of this is inline, so that the compiler keeps a scope's work between its two ends.
#include "core/float_mode.hpp"

#include <utility>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

namespace transom::core {
namespace {

using Mode = std::uint64_t;

#if defined(__x86_64__)
constexpr Mode kStandard = _MM_MASK_MASK;
constexpr unsigned kStatusFlags = _MM_EXCEPT_MASK;

Mode current_mode() { return _mm_getcsr() & ~kStatusFlags; }
void set_mode(Mode mode) {
  _mm_setcsr((_mm_getcsr() & kStatusFlags) | static_cast<unsigned>(mode));
}
#elif defined(__aarch64__)
constexpr Mode kStandard = 0;

Mode current_mode() {
  Mode mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr Mode kStandard = FE_TONEAREST;

Mode current_mode() { return static_cast<Mode>(std::fegetround()); }
void set_mode(Mode mode) { std::fesetround(static_cast<int>(mode)); }
#endif

thread_local Mode replaced = kStandard;

}  // namespace

StandardFloatMode::StandardFloatMode() : before_(current_mode()) {
  if (before_ == kStandard) return;
  outer_ = std::exchange(replaced, before_);
  set_mode(kStandard);
}

StandardFloatMode::~StandardFloatMode() {
  if (before_ == kStandard) return;
  replaced = outer_;
  set_mode(before_);
}

CallersFloatMode::CallersFloatMode() {
  if (replaced != kStandard) set_mode(replaced);
}

CallersFloatMode::~CallersFloatMode() {
  if (replaced != kStandard) set_mode(kStandard);
}

}  // namespace transom::core
