// The pool of threads for calls whose caller brings none, and the setting of its size.
#include "cpu/runtime/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <locale>
#include <memory>
#include <mutex>
#include <optional>
#include <sstream>
#include <system_error>
#include <thread>

#include "core/check.hpp"
#include "cpu/runtime/affinity.hpp"
#include "cpu/runtime/cpu_quota.hpp"
#include "transom/runtime.hpp"

namespace transom {
namespace cpu {
namespace {

/// OMP_NUM_THREADS may list a count for each level of nesting. The first is the outermost's.
std::optional<int> requested_threads() {
  const char* const setting = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream list(setting != nullptr ? setting : "");
  list.imbue(std::locale::classic());  // In which a comma is no part of a number.
  int count = 0;
  return list >> count && count > 0 ? std::optional(count) : std::nullopt;
}

int default_threads() {
  if (const std::optional<int> requested = requested_threads()) return *requested;
  const int cpus = usable_cpus();
  return std::min(cpus, cpu_quota().value_or(cpus));
}

std::atomic<int>& pool_size() {
  static std::atomic<int> size = default_threads();
  return size;
}

/// Waking a sleeper takes longer than a small call does, so a thread polls before it sleeps.
template <class Done>
bool poll(const Done& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

class Pool {
 public:
  void run(int helpers, void (*work)(void*) noexcept, void* state) {
    const std::unique_lock turn(caller_, std::try_to_lock);
    if (!turn) return work(state);
    hire(helpers);
    work_ = work;
    state_ = state;
    working_ = helpers;
    places_ = helpers;
    wake(posted_);
    work(state);
    working_ -= places_.exchange(0);
    await(finished_, [&] { return working_ == 0; });
  }

 private:
  void hire(int helpers) {
    try {
      for (; hired_ < helpers; ++hired_) {
        std::thread helper([this] { serve(); });
        const std::thread::native_handle_type handle = helper.native_handle();
        helper.detach();
        unbind(handle);
      }
    } catch (const std::system_error&) {
      // The system has no thread to spare: those that exist do the work.
    }
  }

  [[noreturn]] void serve() {
    for (;;) {
      await(posted_, [&] { return places_ > 0; });
      int places = places_;
      if (places == 0 || !places_.compare_exchange_strong(places, places - 1)) continue;
      work_(state_);
      if (--working_ == 0) wake(finished_);
    }
  }

  template <class Done>
  void await(std::condition_variable& event, const Done& done) {
    if (poll(done)) return;
    std::unique_lock lock(sleep_);
    event.wait(lock, done);
  }

  void wake(std::condition_variable& event) {
    const std::lock_guard lock(sleep_);
    event.notify_all();
  }

  std::mutex caller_;
  std::mutex sleep_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  int hired_ = 0;
  void (*work_)(void*) noexcept = nullptr;
  void* state_ = nullptr;
  std::atomic<int> places_ = 0;   // Helpers that may still join the current call.
  std::atomic<int> working_ = 0;  // Those, and the ones that have joined and not finished.
};

// A pool is never destroyed, so exit waits for no thread. The child of a fork has none of the
// threads, and perhaps a held lock, so it abandons its parent's pool.
std::atomic<Pool*> current_pool = nullptr;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* existing = current_pool;
  if (existing != nullptr) return *existing;
  auto fresh = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

}  // namespace

void run_on_pool(int helpers, void (*work)(void* state) noexcept, void* state) {
  pool().run(helpers, work, state);
}

}  // namespace cpu

void set_num_threads(int threads) {
  if (threads < 1) core::refuse("set_num_threads", "threads must be at least 1, got ", threads);
  cpu::pool_size() = threads;
}

int num_threads() { return cpu::pool_size(); }

}  // namespace transom
