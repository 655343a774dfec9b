// When short jobs are kept off the caller's threads.
#include "cpu/runtime/thread_balance.hpp"

#include <gtest/gtest.h>

namespace transom::cpu {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr microseconds kJob{100};
constexpr milliseconds kStall{4};

TEST(ThreadBalance, ThreadsThatOnlyStallTakeASmallShareOfTheTime) {
  ThreadBalance balance;
  constexpr int kJobs = 100'000;
  int stalls = 0;
  for (int job = 0; job < kJobs; ++job) {
    if (balance.allows(kJob)) {
      balance.record_shared(kJob, kStall);
      ++stalls;
    } else {
      balance.record_held_back(kJob);
    }
  }
  EXPECT_GT(stalls, 1);
  EXPECT_LT(stalls * kStall, kJobs * kJob / 20);
}

TEST(ThreadBalance, ThreadsThatHaveGainedSurviveOneStallButNotMany) {
  ThreadBalance balance;
  for (int job = 0; job < 100'000; ++job) balance.record_shared(kJob, kJob / 2);
  balance.record_shared(kJob, kStall);
  EXPECT_TRUE(balance.allows(kJob));
  for (int stall = 0; stall < 2; ++stall) balance.record_shared(kJob, kStall);
  EXPECT_FALSE(balance.allows(kJob));
}

TEST(ThreadBalance, LongJobsAlwaysHaveThreads) {
  ThreadBalance balance;
  balance.record_shared(kJob, std::chrono::hours(1));
  EXPECT_TRUE(balance.allows(ThreadBalance::kLongJob));
}

}  // namespace
}  // namespace transom::cpu
