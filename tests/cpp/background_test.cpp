// The background thread, and how it meets fork() and exit().
#include "core/background.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <vector>

namespace transom::test {
namespace {

enum class Progress { Waiting, Started, Done };

/// Returns once the job has started. It calls `first`, and is done a while later.
void start_slow_job(
    std::atomic<Progress>& progress, void (*first)() = [] {}) {
  core::run_in_background([&progress, first] {
    first();
    progress = Progress::Started;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    progress = Progress::Done;
  });
  while (progress == Progress::Waiting) std::this_thread::yield();
}

TEST(Background, RunsJobsInOrderAndOutlivesOneThatThrows) {
  std::vector<int> done;
  core::run_in_background([&] { done.push_back(1); });
  core::run_in_background([] { throw std::runtime_error("dropped"); });
  core::run_in_background([&] { done.push_back(2); });
  core::finish_background_work();
  EXPECT_EQ(done, (std::vector{1, 2}));
}

TEST(Background, CancellingWaitsForTheJobInProgress) {
  std::atomic progress = Progress::Waiting;
  start_slow_job(progress);
  core::cancel_background_work();
  EXPECT_EQ(progress, Progress::Done);
}

TEST(ForkOrExit, ComesBetweenBackgroundJobsAndGivesTheChildAThreadOfItsOwn) {
  std::atomic progress = Progress::Waiting;
  start_slow_job(progress);
  const pid_t child = fork();
  const bool was_done = progress == Progress::Done;
  bool ran = false;
  core::run_in_background([&] { ran = true; });
  core::finish_background_work();
  if (child == 0) _exit(was_done && ran ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(ran);
}

TEST(ForkOrExit, ExitWaitsForABackgroundJobBeforeTheHandlersThatItRegistered) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  static std::atomic progress = Progress::Waiting;
  const auto exit_during_a_job = [] {
    start_slow_job(progress, [] {
      std::ignore =
          std::atexit([] { std::cerr << (progress == Progress::Done ? "done" : "busy"); });
    });
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is what is tested.
  };
  EXPECT_EXIT(exit_during_a_job(), testing::ExitedWithCode(0), "^done$");
}

}  // namespace
}  // namespace transom::test
