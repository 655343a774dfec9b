// When short jobs are kept off the caller's threads.
#include "cpu/runtime/thread_balance.hpp"

#include <gtest/gtest.h>

namespace transom::cpu {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr microseconds kJob{100};
constexpr milliseconds kStall{4};

class Balance : public testing::Test {
 protected:
  /// Runs jobs that take `shared` on threads, and returns how many had them.
  int run(int jobs, ThreadBalance::Duration shared) {
    int threaded = 0;
    for (int job = 0; job < jobs; ++job) {
      const bool is_shared = balance_.allows(kJob, now_);
      now_ += is_shared ? shared : kJob;
      if (is_shared) balance_.record(kJob, shared, now_);
      threaded += is_shared ? 1 : 0;
    }
    return threaded;
  }

  ThreadBalance balance_;
  ThreadBalance::Clock::time_point now_;
};

TEST_F(Balance, ThreadsThatOnlyStallTakeASmallShareOfTheTime) {
  constexpr int kJobs = 100'000;
  const int stalls = run(kJobs, kStall);
  EXPECT_GT(stalls, 1);
  EXPECT_LT(stalls * kStall, kJobs * kJob / 20);
}

TEST_F(Balance, ThreadsThatHaveGainedSurviveOneStallButNotMany) {
  run(1000, kJob / 2);
  EXPECT_EQ(run(10, kStall), 3);
}

TEST_F(Balance, APassingStallCostsLittleMoreThanItself) {
  run(10'000, kStall);
  run(10'000, kJob / 2);
  run(3, kStall);
  EXPECT_GE(run(1000, kJob / 2), 1000 - kStall / kJob);
}

TEST_F(Balance, LongJobsAlwaysHaveThreads) {
  run(1, std::chrono::hours(1));
  EXPECT_FALSE(balance_.allows(kJob, now_));
  EXPECT_TRUE(balance_.allows(ThreadBalance::kLongJob, now_));
}

}  // namespace
}  // namespace transom::cpu
