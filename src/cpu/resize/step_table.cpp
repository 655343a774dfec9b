// Builds the tables of loads and shuffles that resize a row across. Each step loads one vector, and
// takes from it the next taps of as many results as it can.
#include "cpu/resize/step_table.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/runtime/simd_target.hpp"

namespace transom::cpu {
namespace {

using std::uint8_t;

constexpr int kMostSums = 16;
constexpr int kLaneBytes = 4;
constexpr int kLanesPerBlock = 4;
/// In a byte shuffle, this gives zero.
constexpr uint8_t kNoByte = 0x80;

}  // namespace

uint8_t* StepTable::Vectors::append(int64_t bytes) {
  size_ += bytes;
  lines_.resize(ceil_div<int64_t>(size_, sizeof(Line)));
  return reinterpret_cast<uint8_t*>(lines_.data()) + size_ - bytes;
}

StepTable::StepTable(const AxisTable& columns, int64_t channels, const SourcePixels& source,
                     int turns)
    : step_(static_cast<int32_t>(source.step)),
      source_length_(source.length),
      sums_per_vector_(simd::vector_bytes() / kLaneBytes),
      unit_length_(columns.is_fixed_point() ? simd::vector_bytes() : sums_per_vector_),
      turns_(turns) {
  const int64_t length = std::ssize(columns.windows) * channels;
  for (int64_t next = 0; next < length; next += unit_length_) {
    const int64_t first = std::min(next, length - unit_length_);
    int64_t x = first / channels;
    auto channel = static_cast<int32_t>(first % channels);
    for (int64_t done = 0; done < unit_length_; done += sums_per_vector_) {
      std::array<Pending, kMostSums> sums{};
      for (int64_t lane = 0; lane < sums_per_vector_; ++lane) {
        const AxisWindow& window = columns.windows[x];
        const int64_t offset =
            source.channel_offsets.empty() ? channel : source.channel_offsets[channel];
        sums[lane] = {static_cast<int32_t>(window.start * step_ + offset), window.count,
                      window.weights};
        if (++channel == channels) channel = 0, ++x;
      }
      add_steps(columns, std::span(sums).first(sums_per_vector_));
    }
  }
}

core::Range<int64_t> StepTable::reach(core::Range<int64_t> units) const {
  const int64_t vectors = unit_length_ / sums_per_vector_;
  const auto first = from_.begin() + firsts_[units.first * vectors];
  const auto last = from_.begin() + firsts_[units.last * vectors];
  if (first == last) return {0, unit_length_};
  const auto [lowest, highest] = std::minmax_element(first, last);
  return {*lowest, *highest + unit_length_};
}

/// Each step loads from the lowest element that a sum still needs, so it serves at least that one.
void StepTable::add_steps(const AxisTable& columns, std::span<Pending> sums) {
  const auto last_load = static_cast<int32_t>(source_length_ - unit_length_);
  for (;;) {
    int32_t lowest = INT32_MAX;
    for (const Pending& sum : sums) lowest = std::min(lowest, sum.count > 0 ? sum.source : lowest);
    if (lowest == INT32_MAX) break;
    from_.push_back(std::min(lowest, last_load));
    for (int turn = 0; turn < turns_; ++turn) {
      const void* const weights = columns.weight_data();
      columns.is_fixed_point() ? take_bytes(static_cast<const std::int16_t*>(weights), sums)
                               : take_floats(static_cast<const float*>(weights), sums);
    }
  }
  firsts_.push_back(static_cast<int32_t>(from_.size()));
}

void StepTable::take_floats(const float* weights, std::span<Pending> sums) {
  uint8_t* lanes = lanes_.append(sums_per_vector_);
  uint8_t* taken = weights_.append(sums_per_vector_ * kLaneBytes);
  for (int64_t lane = 0; lane < sums_per_vector_; ++lane) {
    Pending& sum = sums[lane];
    if (!is_loaded(sum)) continue;
    lanes[lane] = static_cast<uint8_t>(sum.source - from_.back());
    std::memcpy(taken + lane * kLaneBytes, weights + sum.weight, sizeof(float));
    advance(sum);
  }
}

/// Bytes move only within a 128-bit block, so each block first takes four of the loaded lanes.
void StepTable::take_bytes(const std::int16_t* weights, std::span<Pending> sums) {
  const int64_t vector_bytes = sums_per_vector_ * kLaneBytes;
  uint8_t* lanes = lanes_.append(sums_per_vector_);
  uint8_t* bytes = bytes_.append(vector_bytes);
  uint8_t* taken = weights_.append(vector_bytes);
  std::fill_n(bytes, vector_bytes, kNoByte);
  for (int64_t block = 0; block < sums_per_vector_; block += kLanesPerBlock) {
    uint8_t* held = lanes + block;
    int64_t count = 0;
    if (sums_per_vector_ == kLanesPerBlock) {
      for (; count < kLanesPerBlock; ++count) held[count] = static_cast<uint8_t>(count);
    }
    for (int64_t lane = block; lane < block + kLanesPerBlock; ++lane) {
      Pending& sum = sums[lane];
      for (int64_t half = 0; half < kLaneBytes && is_loaded(sum); half += 2) {
        const int32_t offset = sum.source - from_.back();
        const int64_t slot = std::find(held, held + count, offset / kLaneBytes) - held;
        if (slot == kLanesPerBlock) break;
        if (slot == count) held[count++] = static_cast<uint8_t>(offset / kLaneBytes);
        const int64_t at = lane * kLaneBytes + half;
        bytes[at] = static_cast<uint8_t>(slot * kLaneBytes + offset % kLaneBytes);
        std::memcpy(taken + at, weights + sum.weight, sizeof(std::int16_t));
        advance(sum);
      }
    }
  }
}

}  // namespace transom::cpu
