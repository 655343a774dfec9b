// The background thread and its queue, and how they meet fork() and exit().
#include "core/background.hpp"

#include <pthread.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

namespace transom::core {
namespace {

class Worker {
 public:
  void add(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    try {
      if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
    } catch (const std::system_error&) {
      return;  // The system has no thread to spare.
    }
    jobs_.push_back(std::move(job));
    changed_.notify_all();
  }

  void finish() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.empty() && !is_busy_; });
  }

  void cancel() {
    pause();
    jobs_.clear();
    resume();
  }

  /// Returns between two jobs, unless a job calls it, with the mutex held until resume().
  void pause() {
    std::unique_lock lock(mutex_);
    ++pausers_;
    changed_.wait(lock,
                  [&] { return !is_busy_ || std::this_thread::get_id() == thread_.get_id(); });
    lock.release();
  }

  void resume() {
    const std::lock_guard lock(mutex_, std::adopt_lock);
    --pausers_;
    changed_.notify_all();
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return !jobs_.empty() && pausers_ == 0; });
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      is_busy_ = true;
      lock.unlock();
      try {
        std::exchange(job, nullptr)();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody waits for it.
      }
      lock.lock();
      is_busy_ = false;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  std::thread thread_;
  bool is_busy_ = false;
  int pausers_ = 0;
};

// Never destroyed, since its thread never ends.
Worker*& worker() {
  static auto* instance = new Worker;
  return instance;
}

// NVRTC registers destructors with exit() as it compiles, and those would run before any handler of
// ours. A thread's own destructors run earlier still, so the thread that loads the library has one.
struct CancelAtThreadExit {
  ~CancelAtThreadExit() { cancel_background_work(); }
};

[[maybe_unused]] const bool kLoaderCancels = []() noexcept {
  thread_local const CancelAtThreadExit canceller;
  return true;
}();

void watch_fork_and_exit() {
  // A child has no background thread, so it abandons its parent's worker.
  pthread_atfork([] { worker()->pause(); }, [] { worker()->resume(); },
                 [] { worker() = new Worker; });
  std::ignore = std::atexit(cancel_background_work);
}

}  // namespace

void run_in_background(std::function<void()> job) {
  static std::once_flag watching;
  std::call_once(watching, watch_fork_and_exit);
  worker()->add(std::move(job));
}

void finish_background_work() { worker()->finish(); }

void cancel_background_work() { worker()->cancel(); }

}  // namespace transom::core
