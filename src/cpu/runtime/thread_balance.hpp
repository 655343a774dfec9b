// Keeps count of the time that the caller's threads have saved, less the time that they have lost.
//
// OpenMP waits for every thread of its team, even one that has nothing to do. On a busy machine
// that takes a time slice, which is far longer than most jobs. So once threads have lost more than
// they saved, short jobs stay on the calling thread, until the loss is small beside their work.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

namespace transom::cpu {

class ThreadBalance {
 public:
  using Duration = std::chrono::nanoseconds;

  /// A job of this length on one thread gains even if it waits for a time slice.
  static constexpr Duration kLongJob = std::chrono::milliseconds(20);
  /// Only the recent past counts. The credit covers one stall on a machine that is otherwise idle.
  static constexpr Duration kMostCredit = std::chrono::milliseconds(8);
  static constexpr Duration kMostDebt = std::chrono::milliseconds(16);
  /// Enough to start the threads.
  static constexpr Duration kFirstCredit = std::chrono::milliseconds(1);
  /// Threads are tried again after this many times their loss in work without them.
  static constexpr int kWorkPerLoss = 32;

  /// Whether a job that takes one thread so long should have more.
  [[nodiscard]] bool allows(Duration work) const {
    return work >= kLongJob || balance_.load(std::memory_order_relaxed) >= Duration::zero();
  }

  /// `work` is the sum of the times that the threads were busy.
  void record_shared(Duration work, Duration elapsed) { add(work - elapsed); }
  void record_held_back(Duration work) { add(work / kWorkPerLoss); }
  void reset() { balance_.store(kFirstCredit, std::memory_order_relaxed); }

 private:
  /// Concurrent callers may lose an update, which does no harm.
  void add(Duration gain) {
    const Duration sum = balance_.load(std::memory_order_relaxed) + gain;
    balance_.store(std::clamp(sum, -kMostDebt, kMostCredit), std::memory_order_relaxed);
  }

  std::atomic<Duration> balance_{kFirstCredit};
};

}  // namespace transom::cpu
