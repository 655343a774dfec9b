// One block of emulated threads. They are fibers, which switch only at barriers.
#pragma once

namespace emulator {

inline constexpr unsigned kMostSharedBytes = 227 * 1024;

struct Index {
  unsigned x;
};

/// The running thread's built-in variables.
struct Thread {
  Index thread;
  Index block;
  Index threads;
  Index blocks;
  unsigned char* shared;
};

const Thread& current();
void synchronize_block();
/// Gives each thread of a warp the `count` words that every lane passed: all[lane * count + i].
void exchange_in_warp(const unsigned* mine, int count, unsigned* all);

using Entry = void (*)(void** parameters);
void launch(Entry entry, void** parameters, unsigned blocks, unsigned threads,
            unsigned shared_bytes);

}  // namespace emulator
