#include "cpu/huge_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <memory>
#include <span>

namespace transom::cpu {

#ifdef MADV_HUGEPAGE
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

/// The whole pages of a size within some memory.
std::span<std::byte> pages_in(std::span<std::byte> memory, std::size_t page) {
  void* first = memory.data();
  std::size_t space = memory.size();
  if (std::align(page, page, first, space) == nullptr) return {};
  return {static_cast<std::byte*>(first), space - space % page};
}

/// Maps small pages in one call rather than a fault each, unless they seem to be mapped already.
void populate([[maybe_unused]] std::span<std::byte> memory) {
#ifdef MADV_POPULATE_WRITE
  static const auto kPage = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::span<std::byte> pages = pages_in(memory, kPage);
  unsigned char residence = 0;
  if (!pages.empty() && mincore(pages.data(), kPage, &residence) == 0 && (residence & 1U) == 0) {
    madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE);
  }
#endif
}

}  // namespace

// All of this is only advice, so failure is fine.
void advise_huge_pages(void* data, std::int64_t bytes) {
  const std::span memory(static_cast<std::byte*>(data), static_cast<std::size_t>(bytes));
  if (memory.size() < 2 * kHugePage) return;
  const std::span<std::byte> huge = pages_in(memory, kHugePage);
  madvise(huge.data(), huge.size(), MADV_HUGEPAGE);
  populate({memory.begin(), memory.begin() + (huge.data() - memory.data())});
  populate(memory.subspan(huge.data() - memory.data() + huge.size()));
}
#else
void advise_huge_pages(void* /*data*/, std::int64_t /*bytes*/) {}
#endif

void advise_huge_pages(const core::Problem& problem, const Buffers& buffers) {
  const std::int64_t elements = problem.result_elements();
  advise_huge_pages(buffers.result, elements * size_of(problem.dtype));
  if (problem.has_indices() && !problem.is_backward()) {
    advise_huge_pages(buffers.indices, elements * size_of(problem.index_dtype));
  }
}

}  // namespace transom::cpu
