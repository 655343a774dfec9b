// Decides how many threads a job gets, and deals its ranges out to them.
#include "cpu/runtime/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <vector>

#include "core/float_mode.hpp"
#include "cpu/runtime/thread_balance.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace transom::cpu {
namespace {

using Clock = ThreadBalance::Clock;

constexpr std::int64_t kCostPerNanosecond = 6;
// About 5 microseconds of work, a few times what it takes to hand it to another thread.
constexpr std::int64_t kCostPerThread = 32768;
// Long jobs are cut finer, so that a thread that loses its core does not hold up the others.
constexpr std::int64_t kCostPerExtraRange = 64 * kCostPerThread;
constexpr std::int64_t kMostRangesPerThread = 8;

/// One of `parts` parts of a range, which are as even as they can be.
Range part_of(Range whole, std::int64_t parts, std::int64_t part) {
  const std::int64_t size = whole.last - whole.first;
  const auto cut = [&](std::int64_t at) {
    return whole.first + size / parts * at + std::min(at, size % parts);
  };
  return {cut(part), cut(part + 1)};
}

/// A thread's own ranges, which are adjacent. It takes them from the front, and threads that have
/// finished theirs from the back. Threads that worked side by side would fault on the same pages.
struct alignas(64) Share {
  std::atomic<std::int64_t> taken = 0;
  std::atomic<std::int64_t> stolen = 0;
  Clock::duration busy{};  // How long its owner worked, on any share.
  std::thread::id owner{};

  /// Looks first, which spares the owner's cache line a write.
  bool take(std::int64_t ranges) { return taken < ranges && taken.fetch_add(1) < ranges; }
};

struct Job {
  RangeBody body;
  const void* state;
  std::int64_t items;
  std::int64_t ranges_per_share;
  std::vector<Share> shares;
  std::atomic<std::int64_t> arrivals = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;
};

void drain(Job& job, std::int64_t thread) noexcept {
  const core::StandardFloatMode standard;
  const std::int64_t threads = std::ssize(job.shares);
  const std::int64_t ranges = job.ranges_per_share;
  try {
    for (std::int64_t turn = 0; turn < threads; ++turn) {
      const std::int64_t owner = (thread + turn) % threads;
      Share& share = job.shares[owner];
      for (std::int64_t next = 0; share.take(ranges); ++next) {
        const Range range = part_of(part_of({0, job.items}, threads, owner), ranges,
                                    turn == 0 ? next : ranges - ++share.stolen);
        job.body(range.first, range.last, job.state);
      }
    }
  } catch (...) {
    if (!job.failed.exchange(true)) job.failure = std::current_exception();
  }
}

/// For the threads that callers pass. The pool needs none, since it waits only for threads that
/// have taken work.
constinit ThreadBalance balance;

bool is_held_back(const Context& context, std::int64_t cost) {
  const std::chrono::nanoseconds work(cost / kCostPerNanosecond);
  return context.parallel_for != nullptr && !balance.allows(work, Clock::now());
}

std::int64_t threads_deserved(const Context& context, std::int64_t cost) {
  if (cost < 2 * kCostPerThread) return 1;
  const bool is_known = context.parallel_for != nullptr && context.threads > 0;
  return std::min<std::int64_t>(is_known ? context.threads : num_threads(), cost / kCostPerThread);
}

void run_on_callers_threads(const Context& context, Job& job) {
  // The same thread gets the same share each time, and may find some of it in its cache.
  const auto work = [](std::int64_t thread, std::int64_t, void* shared) {
    Job& all = *static_cast<Job*>(shared);
    const Clock::time_point start = Clock::now();
    drain(all, thread);
    all.shares[thread].busy = Clock::now() - start;
    all.shares[thread].owner = std::this_thread::get_id();
  };
  const Clock::time_point start = Clock::now();
  {
    const core::CallersFloatMode callers;
    context.parallel_for(0, std::ssize(job.shares), 1, work, &job);
  }
  const Clock::time_point end = Clock::now();
  Clock::duration busy{};
  bool had_help = false;
  for (const Share& share : job.shares) {
    busy += share.busy;
    had_help |= share.owner != std::thread::id() && share.owner != std::this_thread::get_id();
  }
  if (had_help) balance.record(busy, end - start, end);
}

}  // namespace

int threads_for(const Context& context, std::int64_t cost) {
  const std::int64_t deserved = threads_deserved(context, cost);
  return deserved > 1 && !is_held_back(context, cost) ? static_cast<int>(deserved) : 1;
}

Context calling_thread_only() {
  const ParallelFor here = [](std::int64_t begin, std::int64_t end, std::int64_t /*grain*/,
                              void (*body)(std::int64_t, std::int64_t, void*),
                              void* state) { body(begin, end, state); };
  return {.parallel_for = here, .threads = 1};
}

void share_ranges(const Context& context, std::int64_t items, std::int64_t cost, RangeBody body,
                  const void* state) {
  const std::int64_t threads = std::min<std::int64_t>(threads_for(context, cost), items);
  if (threads <= 1) return body(0, items, state);

  const std::int64_t ranges_per_thread =
      std::min({1 + cost / threads / kCostPerExtraRange, kMostRangesPerThread, items / threads});
  Job job{body, state, items, ranges_per_thread, std::vector<Share>(threads)};
  if (context.parallel_for != nullptr) {
    run_on_callers_threads(context, job);
  } else {
    const auto work = [](void* shared) noexcept {
      drain(*static_cast<Job*>(shared), static_cast<Job*>(shared)->arrivals++);
    };
    run_on_pool(static_cast<int>(threads) - 1, work, &job);
  }
  if (job.failed) std::rethrow_exception(job.failure);
}

}  // namespace transom::cpu
