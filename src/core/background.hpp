// One thread for slow work that no caller waits for, such as compiling a better kernel.
#pragma once

#include <functional>

namespace transom::core {

/// Jobs run one at a time, in order. One may never run, and what it throws is dropped. fork() waits
/// for the job in progress, so a job may take only those fork-safe mutexes that were first used
/// before any job was given.
void run_in_background(std::function<void()> job);

/// Returns once no job is left.
void finish_background_work();

/// Drops the jobs that wait, and returns once none is in progress. exit() does this by itself, so
/// that no job outlives the libraries that it calls.
void cancel_background_work();

}  // namespace transom::core
