// Keeps count of the time that the caller's threads have saved, less the time that they have lost.
//
// OpenMP waits for every thread of its team, even one that has nothing to do. On a busy machine
// that takes a time slice, which is far longer than most jobs. So once threads have lost more than
// they saved, short jobs stay on the calling thread for a pause, which grows if that recurs.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

namespace transom::cpu {

/// Concurrent callers may lose an update, which does no harm.
class ThreadBalance {
 public:
  constexpr ThreadBalance() noexcept = default;

  using Clock = std::chrono::steady_clock;
  using Duration = Clock::duration;

  /// A job of this length on one thread gains even if it waits for a time slice.
  static constexpr Duration kLongJob = std::chrono::milliseconds(20);
  /// Only the recent past counts. The credit covers one stall on a machine that is otherwise idle.
  static constexpr Duration kMostCredit = std::chrono::milliseconds(8);
  static constexpr Duration kMostDebt = std::chrono::milliseconds(16);
  /// Enough to start or wake the threads.
  static constexpr Duration kFirstCredit = std::chrono::milliseconds(1);
  /// A pause lasts at most this many times the loss.
  static constexpr int kLongestPause = 32;

  /// Whether a job that takes one thread so long should have more.
  [[nodiscard]] bool allows(Duration work, Clock::time_point now) const {
    return work >= kLongJob || now >= pause_end_.load(kRelaxed);
  }

  /// `work` is the sum of the times that the threads were busy.
  void record(Duration work, Duration elapsed, Clock::time_point now) {
    const Duration credit = std::min(credit_.load(kRelaxed) + work - elapsed, kMostCredit);
    credit_.store(credit < Duration::zero() ? kFirstCredit : credit, kRelaxed);
    if (credit == kMostCredit) pause_per_loss_.store(1, kRelaxed);
    if (credit >= Duration::zero()) return;
    const int factor = pause_per_loss_.load(kRelaxed);
    pause_end_.store(now + factor * std::min(-credit, kMostDebt), kRelaxed);
    pause_per_loss_.store(std::min(2 * factor, kLongestPause), kRelaxed);
  }

 private:
  static constexpr std::memory_order kRelaxed = std::memory_order_relaxed;

  std::atomic<Duration> credit_{kFirstCredit};
  std::atomic<Clock::time_point> pause_end_{Clock::time_point()};
  std::atomic<int> pause_per_loss_ = 1;
};

}  // namespace transom::cpu
