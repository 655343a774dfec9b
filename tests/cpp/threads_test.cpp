// The thread pool and the plan cache, under concurrent callers and across a fork.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <new>
#include <thread>
#include <vector>

#include "core/plan_cache.hpp"
#include "cpu/runtime/parallel.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

using std::int64_t;

constexpr int64_t kLargeCost = int64_t{1} << 30;

class Threads : public testing::Test {
 protected:
  void SetUp() override { set_num_threads(4); }
  void TearDown() override { set_num_threads(before_); }

  /// Pools a problem large enough for every thread.
  [[nodiscard]] testing::AssertionResult pools_rightly() const {
    const Array output(contiguous(DType::Float32, reference_.output_shape()));
    forward(op_, input_.view(), output.view());
    return matches(output, expected_);
  }

  template <class Work>
  static void on_threads(int count, const Work& work) {
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (int at = 0; at < count; ++at) threads.emplace_back(work, at);
    for (std::thread& thread : threads) thread.join();
  }

 private:
  int before_ = num_threads();
  MaxPool op_{.kernel_size = {3}, .stride = {2}};
  Array input_ = Random(0).filled(contiguous(DType::Float32, {2, 4, 100, 100}));
  Reference reference_{op_, input_.spec().shape, DType::Float32};
  Expected expected_ = reference_.forward(input_.values());
};

TEST_F(Threads, EveryItemIsDoneOnce) {
  on_threads(3, [](int /*caller*/) {
    for (int64_t items = 1; items < 200; ++items) {
      std::vector<int> visits(items);
      cpu::share({}, items, kLargeCost, [&](int64_t first, int64_t last) {
        for (int64_t at = first; at < last; ++at) ++visits[at];
      });
      ASSERT_EQ(visits, std::vector<int>(items, 1));
    }
  });
}

TEST_F(Threads, AllOfThePoolWorksAtOnce) {
  std::latch everyone(4);
  std::atomic<int> arrived = 0;
  cpu::share({}, 4, kLargeCost, [&](int64_t /*first*/, int64_t /*last*/) {
    ++arrived;
    everyone.arrive_and_wait();
  });
  EXPECT_EQ(arrived, 4);
}

TEST_F(Threads, AnExceptionReachesTheCallerAndThePoolGoesOn) {
  const auto fail = [](int64_t /*first*/, int64_t /*last*/) { throw std::bad_alloc(); };
  EXPECT_THROW(cpu::share({}, 100, kLargeCost, fail), std::bad_alloc);
  EXPECT_TRUE(pools_rightly());
}

TEST_F(Threads, TheCallersThreadsReplaceThePool) {
  const std::thread::id caller = std::this_thread::get_id();
  cpu::share(pretend_threads(8), 100, kLargeCost, [&](int64_t /*first*/, int64_t /*last*/) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
  });
}

TEST_F(Threads, ACountBelowOneIsRefused) {
  EXPECT_THROW(set_num_threads(0), ArgumentError);
  EXPECT_EQ(num_threads(), 4);
}

TEST_F(Threads, CallersShareThePoolAndTheCacheWhileItIsCleared) {
  on_threads(4, [&](int caller) {
    for (int round = 0; round < 20; ++round) {
      if (caller == 0) cache_clear();
      if (caller == 1) set_num_threads(1 + round % 4);
      EXPECT_TRUE(pools_rightly());
    }
  });
}

void plan_sizes(int64_t first, int64_t last) {
  for (int64_t size = first; size <= last; ++size) {
    const Plan plan =
        Plan::forward(Interpolate{.size = {2}}, contiguous(DType::UInt8, {size, 1, 4}));
    ASSERT_EQ(plan.result().shape, (Dims{size, 1, 2}));
  }
}

TEST_F(Threads, ThePlanCacheStaysBoundedAndCountsEveryCall) {
  constexpr int64_t kShapes = core::kPlanCacheCapacity + 100;
  const CacheInfo before = cache_info();
  on_threads(3, [](int /*caller*/) {
    for (int64_t size = 1; size <= kShapes; ++size) {
      plan_sizes(size, size);
      plan_sizes(size, size);
    }
  });
  const CacheInfo after = cache_info();
  EXPECT_EQ(after.plans, core::kPlanCacheCapacity);
  EXPECT_EQ(after.hits + after.misses - before.hits - before.misses, 6 * kShapes);
}

TEST(PlanCache, KeepsWhatRecursWhileSizesThatDoNotPassThrough) {
  constexpr int64_t kRecurring = 500;
  cache_clear();
  for (int step = 0; step < 4; ++step) plan_sizes(1, kRecurring);
  EXPECT_EQ(cache_info().plans, kRecurring);
  plan_sizes(1000, 3000);
  EXPECT_LE(cache_info().plans, kRecurring + core::kMostNewcomers);
  const int64_t misses = cache_info().misses;
  plan_sizes(1, kRecurring);
  EXPECT_EQ(cache_info().misses, misses);
}

/// Apart from the others, since sanitizers and emulators cannot start threads after such a fork.
using Fork = Threads;

TEST_F(Fork, AChildWorksWhateverItsParentsThreadsWereDoing) {
  ASSERT_TRUE(pools_rightly());
  std::atomic<bool> is_done = false;
  std::thread busy([&] {
    while (!is_done) {
      cache_clear();
      EXPECT_TRUE(pools_rightly());
    }
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // A deadlock fails the test rather than hangs it.
      _exit(pools_rightly() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  is_done = true;
  busy.join();
}

}  // namespace
}  // namespace transom::test
