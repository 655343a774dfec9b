// What a kernel's planner says of a problem, and the order in which the core ranks those answers.
#pragma once

#include <string_view>

namespace transom::core {

/// A planner speaks only of its own kernel, and never asks another.
struct Estimate {
  /// From best to worst.
  enum class Grade {
    Suited,    // By the planner's rules, the kernel was made for such a problem.
    Timed,     // It should take `nanoseconds`. A back end's planners must count time alike.
    Slow,      // It can run the problem, but badly.
    Declined,  // It cannot.
  };

  Grade grade = Grade::Declined;
  double nanoseconds = 0;
  std::string_view reason;  // A literal: why it is slow, or why it declined.

  static Estimate suited() { return {Grade::Suited, 0, {}}; }
  static Estimate timed(double nanoseconds) { return {Grade::Timed, nanoseconds, {}}; }
  static Estimate slow(std::string_view why) { return {Grade::Slow, 0, why}; }
  static Estimate declined(std::string_view why) { return {Grade::Declined, 0, why}; }

  [[nodiscard]] bool can_run() const { return grade != Grade::Declined; }

  /// By grade, and then by time. Ties go to the kernel that its back end lists first.
  bool operator<(const Estimate& other) const {
    return grade != other.grade ? grade < other.grade : nanoseconds < other.nanoseconds;
  }
};

}  // namespace transom::core
