// Asks Linux for huge pages under large results and scratch memory.
#include "cpu/runtime/huge_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <span>

namespace transom::cpu {
namespace {

/// Such a tensor lies partly before its address.
bool is_reversed(const core::Strides& strides) {
  const auto [z, y, x] = strides.axis;
  return std::min({strides.batch, strides.plane, z, y, x, strides.inner}) < 0;
}

}  // namespace

#ifdef MADV_HUGEPAGE
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

std::size_t page_bytes() {
  static const auto kBytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return kBytes;
}

/// What is left of some memory from the start of its first whole page of a size.
std::span<std::byte> from_first_page(std::span<std::byte> memory, std::size_t page) {
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(memory.data()) % page;
  return memory.subspan(std::min(skipped, memory.size()));
}

/// Judges by the first whole page.
bool seems_unmapped(std::span<std::byte> memory) {
  const std::span<std::byte> pages = from_first_page(memory, page_bytes());
  unsigned char residence = 0;
  return !pages.empty() && mincore(pages.data(), 1, &residence) == 0 && (residence & 1U) == 0;
}

/// Maps pages in one call rather than a fault each, unless they seem to be mapped already.
void populate([[maybe_unused]] std::span<std::byte> memory) {
#ifdef MADV_POPULATE_WRITE
  const std::span<std::byte> pages = from_first_page(memory, page_bytes());
  if (seems_unmapped(pages)) madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE);
#endif
}

}  // namespace

// All of this is only advice, so failure is fine.
void advise_huge_pages(void* data, std::int64_t bytes) {
  const std::span memory(static_cast<std::byte*>(data), static_cast<std::size_t>(bytes));
  if (memory.size() < 2 * kHugePage) return;
  // Up to the last byte, since a new mapping often ends with a huge page.
  const std::span<std::byte> huge = from_first_page(memory, kHugePage);
  madvise(huge.data(), huge.size(), MADV_HUGEPAGE);
  populate(memory.first(memory.size() - huge.size()));
  populate(huge.last(huge.size() % kHugePage));
}
#else
void advise_huge_pages(void* /*data*/, std::int64_t /*bytes*/) {}
#endif

bool should_stream([[maybe_unused]] const core::WindowProblem& problem,
                   [[maybe_unused]] const Buffers& buffers) {
#if defined(MADV_HUGEPAGE) && defined(__x86_64__)
  // A Zen 5 core streams 44 GB/s, and stores 28. Other makers' processors have not been timed.
  constexpr std::int64_t kLeastBytes = 48 << 20;
  const std::int64_t bytes = problem.result_elements() * size_of(problem.dtype);
  if (bytes < kLeastBytes || !__builtin_cpu_is("amd") || is_reversed(problem.result)) return false;
  const std::span memory(static_cast<std::byte*>(buffers.result), static_cast<std::size_t>(bytes));
  return !seems_unmapped(memory.subspan(memory.size() / 2));
#else
  return false;
#endif
}

void advise_huge_pages(const core::WindowProblem& problem, const Buffers& buffers) {
  const auto advise = [&](void* data, DType dtype, const core::Strides& strides) {
    if (!is_reversed(strides)) advise_huge_pages(data, problem.result_elements() * size_of(dtype));
  };
  advise(buffers.result, problem.dtype, problem.result);
  if (problem.has_indices() && !problem.is_backward()) {
    advise(buffers.indices, problem.index_dtype, problem.indices);
  }
}

}  // namespace transom::cpu
