// Lists and merges the runs of memory that the next tile will touch.
#include "cpu/separable/run_list.hpp"

#include <algorithm>
#include <utility>

namespace transom::cpu {
namespace {

// More would push the tile in hand out of the second-level cache.
constexpr int64_t kMostBytes = 320 << 10;
// Steps are overestimated, and finishing early costs less than finishing late.
constexpr double kPace = 1.3;

}  // namespace

void RunList::add(const Box& box, const Sizes& size, const std::array<const bool*, 2>& used) {
  // The dimensions that form one run are merged, from the innermost in memory outwards.
  Sizes counts = size;
  int64_t run = 1;
  for (const int dim : {kChannel, kX, kY, kZ, kPlane, kChannel}) {
    const bool has_gaps = (dim == kZ || dim == kY) && used[dim - kZ] != nullptr;
    if (box.strides[dim] == run && !has_gaps) run *= std::exchange(counts[dim], 1);
  }
  if (volume(counts) > static_cast<int64_t>(2 * kMostRuns)) return;
  const auto skips = [&](int axis, int64_t at) { return used[axis] != nullptr && !used[axis][at]; };
  for (int64_t outer = 0; outer < counts[kPlane] * counts[kChannel]; ++outer) {
    const Box plane = box.from({outer / counts[kChannel], 0, 0, 0, outer % counts[kChannel]});
    for (int64_t z = 0; z < counts[kZ]; ++z) {
      for (int64_t y = 0; y < counts[kY] && !skips(kDepth, z); ++y) {
        for (int64_t x = 0; x < counts[kX] && !skips(kHeight, y); ++x) {
          add_run(plane.from({0, z, y, x, 0}).data, run * size_of(box.dtype));
        }
      }
    }
  }
}

void RunList::add_run(const std::byte* first, int64_t bytes) {
  bytes = std::min(bytes, kMostBytes - bytes_);
  if (bytes == 0 || count_ == kMostRuns) return;
  const auto address = reinterpret_cast<std::uintptr_t>(first);
  if (count_ == 0 || runs_[count_ - 1].last != address) runs_[count_++] = {address, address};
  runs_[count_ - 1].last += bytes;
  bytes_ += bytes;
}

simd::Lookahead RunList::spread_over(double steps) const {
  const double pace = kPace * static_cast<double>(bytes_) / steps;
  return {{runs_, count_},
          static_cast<std::uintptr_t>(std::clamp<double>(pace, 16, simd::Lookahead::kFastest))};
}

}  // namespace transom::cpu
