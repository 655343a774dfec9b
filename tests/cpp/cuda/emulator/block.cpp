#include "block.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

namespace emulator {
namespace {

constexpr std::size_t kStackBytes = std::size_t{256} << 10U;
constexpr std::size_t kMostThreads = 1024;
constexpr std::size_t kGuard = std::size_t{256} << 10U;
static_assert(kGuard >= kMostSharedBytes);
constexpr std::size_t kMostWords = 8;

enum class State { Running, AtWarpBarrier, AtBlockBarrier, Done };

struct Fiber {
  ucontext_t context;
  State state;
  std::array<unsigned, kMostWords> words;
};

struct Block {
  Entry entry;
  void** parameters;
  Thread now;
  ucontext_t scheduler;
  std::vector<Fiber> fibers;
};

Block block;

unsigned char* reserve(std::size_t bytes, int protection) {
  return static_cast<unsigned char*>(
      mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

/// Ends at a guard page, and starts full of NaNs.
unsigned char* fresh_shared_memory(std::size_t bytes) {
  static unsigned char* const region = [] {
    unsigned char* const whole = reserve(3 * kGuard, PROT_NONE);
    mprotect(whole + kGuard, kGuard, PROT_READ | PROT_WRITE);
    return whole + kGuard;
  }();
  unsigned char* const start = region + kGuard - (bytes + 15) / 16 * 16;
  std::memset(start, 0xff, bytes);
  return start;
}

void pause_as(State state) {
  Fiber& fiber = block.fibers[block.now.thread.x];
  fiber.state = state;
  swapcontext(&fiber.context, &block.scheduler);
}

/// Runs a warp as far ahead of the others as it can go, so that a missing barrier shows.
void run_warp(unsigned first, unsigned last) {
  for (bool moved = true; moved;) {
    moved = false;
    for (unsigned thread = first; thread < last; ++thread) {
      if (block.fibers[thread].state > State::AtWarpBarrier) continue;
      block.now.thread.x = thread;
      swapcontext(&block.scheduler, &block.fibers[thread].context);
      moved = true;
    }
  }
}

void run_block() {
  static unsigned char* const stacks = reserve(kMostThreads * kStackBytes, PROT_READ | PROT_WRITE);
  const auto threads = static_cast<unsigned>(block.fibers.size());
  for (unsigned thread = 0; thread < threads; ++thread) {
    Fiber& fiber = block.fibers[thread];
    getcontext(&fiber.context);
    fiber.context.uc_stack = {stacks + thread * kStackBytes, 0, kStackBytes};
    fiber.state = State::Running;
    makecontext(
        &fiber.context, [] { block.entry(block.parameters), pause_as(State::Done); }, 0);
  }
  for (bool waiting = true; waiting;) {
    for (unsigned first = 0; first < threads; first += 32) {
      run_warp(first, std::min(first + 32, threads));
    }
    waiting = false;
    for (Fiber& fiber : block.fibers) {
      if (fiber.state == State::Done) continue;
      fiber.state = State::Running;
      waiting = true;
    }
  }
}

}  // namespace

const Thread& current() { return block.now; }

void synchronize_block() { pause_as(State::AtBlockBarrier); }

void exchange_in_warp(const unsigned* mine, int count, unsigned* all) {
  const unsigned thread = block.now.thread.x;
  std::copy_n(mine, count, block.fibers[thread].words.begin());
  pause_as(State::AtWarpBarrier);
  for (unsigned lane = 0; lane < 32; ++lane) {
    all = std::copy_n(block.fibers[thread / 32 * 32 + lane].words.begin(), count, all);
  }
  pause_as(State::AtWarpBarrier);
}

void launch(Entry entry, void** parameters, unsigned blocks, unsigned threads,
            unsigned shared_bytes) {
  block.entry = entry;
  block.parameters = parameters;
  block.fibers.resize(threads);
  for (unsigned number = 0; number < blocks; ++number) {
    block.now = {{0}, {number}, {threads}, {blocks}, fresh_shared_memory(shared_bytes)};
    run_block();
  }
}

}  // namespace emulator
