// A process-wide mutex that a forked child never inherits locked.
#pragma once

#include <pthread.h>

#include <mutex>

namespace transom::core {

/// One mutex per Tag that is held across fork(), so a child never inherits it locked. Hold only
/// one at a time, and briefly.
template <class Tag>
std::mutex& fork_safe_mutex() {
  static std::mutex mutex;
  static constexpr auto kUnlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, kUnlock, kUnlock);
  return mutex;
}

}  // namespace transom::core
