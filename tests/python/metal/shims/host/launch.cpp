// Runs a shader's threads on the host: in a plain loop, or once one meets a barrier, as the fibers
// of the CUDA tests' emulator.
#include <csetjmp>

#include "../../../../cpp/cuda/emulator/block.hpp"
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace {

using RunThread = void (*)(void** buffers, unsigned group, unsigned member);

RunThread run_thread = nullptr;
std::jmp_buf* before_fibers = nullptr;

void run_threads(void** buffers, unsigned groups, unsigned members) {
  std::jmp_buf start;
  before_fibers = &start;
  if (setjmp(start) == 0) {
    for (unsigned at = 0; at < groups * members; ++at) {
      run_thread(buffers, at / members, at % members);
    }
    return;
  }
  before_fibers = nullptr;
  const auto entry = [](void** given) {
    run_thread(given, emulator::current().block.x, emulator::current().thread.x);
  };
  emulator::launch(entry, buffers, groups, members, 0);
}

}  // namespace

extern "C" void transom_barrier() {
  if (before_fibers != nullptr) std::longjmp(*before_fibers, 1);
  emulator::synchronize_block();
}

extern "C" void launch(RunThread function, void** buffers, unsigned groups, unsigned members,
                       bool flushes) {
  run_thread = function;
#ifdef __x86_64__
  constexpr unsigned kFlushInputsAndResults = 0x8040;
  const unsigned mode = _mm_getcsr();
  if (flushes) _mm_setcsr(mode | kFlushInputsAndResults);
  run_threads(buffers, groups, members);
  _mm_setcsr(mode);
#else
  constexpr unsigned kFlush = 1U << 24U;
  const unsigned mode = __builtin_aarch64_get_fpcr();
  if (flushes) __builtin_aarch64_set_fpcr(mode | kFlush);
  run_threads(buffers, groups, members);
  __builtin_aarch64_set_fpcr(mode);
#endif
}
