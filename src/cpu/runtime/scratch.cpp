// Allocates each thread's scratch buffers, and frees those that are too large to keep.
#include "cpu/runtime/scratch.hpp"

#include <algorithm>

#include "cpu/runtime/huge_pages.hpp"

namespace transom::cpu {
namespace {

std::array<Buffer, Scratch::kUseCount>& thread_buffers() {
  thread_local std::array<Buffer, Scratch::kUseCount> buffers;
  return buffers;
}

thread_local int leases = 0;

}  // namespace

void Buffer::grow(std::int64_t bytes) {
  // The extra spares a new allocation when the next tile is slightly larger.
  const std::int64_t capacity = bytes + bytes / 8;
  const std::size_t lines = (capacity + 2 * kMarginBytes) / sizeof(CacheLine) + 1;
  *this = {};
  lines_.reset(new CacheLine[lines]);  // Not make_unique, which would clear it.
  advise_huge_pages(lines_.get(), capacity);
  capacity_ = capacity;
}

Scratch::Scratch() : buffers_(thread_buffers()) { ++leases; }

Scratch::~Scratch() {
  if (--leases > 0) return;
  std::int64_t room = kMostKeptScratch;
  for (Buffer& buffer : buffers_) {
    if (buffer.capacity() > std::min(room, kLargestKeptBuffer)) buffer = {};
    room -= buffer.capacity();
  }
}

}  // namespace transom::cpu
