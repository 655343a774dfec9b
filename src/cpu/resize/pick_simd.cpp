// The routine of `nearest`. It fills lines by byte shuffles, or piece by piece.
#include "cpu/resize/pick_simd.hpp"

#include <bit>
#include <cstdlib>
#include <cstring>

#include "cpu/simd/highway.hpp"
#include "cpu/simd/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resize/pick_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/stream-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

using std::uint8_t;

template <int kWidth>
HWY_INLINE void copy_long(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const hn::FixedTag<uint8_t, kWidth> d;
  cover(bytes, kWidth,
        [&](int64_t at) HWY_ATTR { hn::StoreU(hn::LoadU(d, from + at), d, to + at); });
}

/// Collects adjacent lines, so that whole cache lines can be streamed whatever their length.
class Outlet {
 public:
  static constexpr int64_t kBytes = 4 << 10;

  // NOLINTNEXTLINE(*-member-init): only the bytes in use are read.
  HWY_INLINE explicit Outlet(int64_t line_bytes) : line_bytes_(line_bytes) {}

  /// Where to put the line that belongs at `to`. The line before stays as it is until then.
  HWY_INLINE uint8_t* place_for(uint8_t* to) {
    if (to != first_ + used_ || used_ + line_bytes_ > kBytes) {
      flush();
      first_ = to;
      used_ = 0;
    }
    return bytes_.data() + std::exchange(used_, used_ + line_bytes_);
  }

  HWY_NOINLINE void flush() const {
    if (used_ > 0) stream_bytes(bytes_.data(), first_, used_);
  }

 private:
  alignas(64) std::array<uint8_t, kBytes> bytes_;
  int64_t line_bytes_;
  uint8_t* first_ = nullptr;
  int64_t used_ = 0;
};

/// Calls `fill(from, to, next)`, where `next` is the source of a later line, to fetch meanwhile.
template <class FillLine>
HWY_INLINE void for_each_line(const Picking& job, const FillLine& fill) {
  const int64_t bytes = std::ssize(job.pieces) * job.piece_bytes;
  const bool streams = job.streams && bytes <= Outlet::kBytes;
  Outlet outlet(bytes);
  const std::byte* last_source = nullptr;
  const uint8_t* last_result = nullptr;
  for (const Picking::Line& line : job.lines) {
    auto* result = reinterpret_cast<uint8_t*>(line.result);
    if (streams) result = outlet.place_for(result);
    if (line.source == last_source && bytes >= 256) {
      copy_long<HWY_MAX_BYTES>(last_result, result, bytes);
    } else {
      const Picking::Line* next = &line + (&line != &job.lines.back());
      for (int64_t at = 0; streams && at < bytes; at += 64) {
        Lookahead::fetch(reinterpret_cast<std::uintptr_t>(line.source) + 4096 + at);
      }
      fill(reinterpret_cast<const uint8_t*>(line.source), result, next->source);
    }
    last_source = line.source;
    last_result = result;
  }
  outlet.flush();
}

template <int kCount>
HWY_INLINE void shuffle_blocks(const Picking& job) {
  for_each_line(
      job, [all = job.shuffles](const uint8_t* from, uint8_t* to, const std::byte* next) HWY_ATTR {
        const hn::FixedTag<uint8_t, kShuffleBytes> d;
        for (auto shuffles = all.begin(); shuffles != all.end(); shuffles += kCount) {
          auto block = hn::Zero(d);
          unrolled<kCount>([&](int at) HWY_ATTR {
            const Shuffle& shuffle = shuffles[at];
            if (kCount > 1 && at % 4 == 0) __builtin_prefetch(next + shuffle.from);
            block = hn::Or(block, hn::TableLookupBytesOr0(hn::LoadU(d, from + shuffle.from),
                                                          hn::LoadU(d, shuffle.order.data())));
          });
          hn::StoreU(block, d, to + shuffles->to);
        }
      });
}

HWY_INLINE void permute_vectors(const Picking& job) {
  for_each_line(job, [all = job.permutations](const uint8_t* from, uint8_t* to,
                                              const std::byte* /*next*/) HWY_ATTR {
    const Tag<std::int32_t> d;
    for (const LanePick& each : all) {
      const auto lanes = hn::LoadU(hn::Rebind<uint8_t, Tag<std::int32_t>>(), each.lanes.data());
      const auto words = hn::TableLookupLanes(hn::BitCast(d, load(from + each.from)),
                                              hn::IndicesFromVec(d, hn::PromoteTo(d, lanes)));
      store(hn::BitCast(Tag<uint8_t>(), words), to + each.to);
    }
  });
}

/// The first `count` pieces of a line take `copy`, and the others a copy of their exact size.
template <class CopyPiece>
HWY_INLINE void pick_pieces(const Picking& job, int64_t count, const CopyPiece& copy) {
  // Then one fetch serves four pieces.
  const bool are_close = job.piece_bytes < 16 && std::abs(job.pieces.back() - job.pieces.front()) <
                                                     32 * std::ssize(job.pieces);
  for_each_line(job, [&, are_close, count, pieces = job.pieces, bytes = job.piece_bytes](
                         const uint8_t* from, uint8_t* to, const std::byte* next) HWY_ATTR {
    int64_t at = 0;
    for (; are_close && at + 4 <= count; at += 4, to += 4 * bytes) {
      __builtin_prefetch(next + pieces[at]);
      unrolled<4>([&](int step) HWY_ATTR { copy(from + pieces[at + step], to + step * bytes); });
    }
#pragma GCC unroll 4
    for (const int64_t piece : pieces.subspan(at, count - at)) {
      if (bytes >= 4 && bytes < 16) __builtin_prefetch(next + piece);
      copy(from + piece, to);
      to += bytes;
    }
    for (const int64_t piece : pieces.subspan(count)) {
      std::memcpy(to, from + piece, bytes);
      to += bytes;
    }
  });
}

}  // namespace

HWY_FLATTEN void pick(const Picking& job) {
  const int64_t bytes = job.piece_bytes;
  const int64_t pieces = std::ssize(job.pieces);
  if (!job.permutations.empty()) {
    permute_vectors(job);
  } else if (!job.shuffles.empty()) {
    with_constants<kMostShuffles>([&](auto less) TRANSOM_INLINED {
      if (job.shuffles_per_block == less + 1) shuffle_blocks<less + 1>(job);
    });
  } else if (bytes >= 16) {
    pick_pieces(job, pieces, [bytes](const uint8_t* from, uint8_t* to) HWY_ATTR {
      // NOLINTBEGIN(misc-redundant-expression): the two are the same only for 16-byte vectors.
      bytes >= HWY_MAX_BYTES ? copy_long<HWY_MAX_BYTES>(from, to, bytes)
                             : copy_long<16>(from, to, bytes);
      // NOLINTEND(misc-redundant-expression)
    });
  } else {
    const auto rounded = static_cast<int64_t>(std::bit_ceil(std::uint64_t(bytes)));
    with_constants<5>([&](auto power) TRANSOM_INLINED {
      static constexpr int kBytes = 1 << power;
      if (rounded != kBytes) return;
      pick_pieces(job, bytes == kBytes ? pieces : job.roomy_pieces,
                  [](const uint8_t* from, uint8_t* to) { std::memcpy(to, from, kBytes); });
    });
  }
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::pick(const Picking& job) { TRANSOM_DISPATCH(pick)(job); }
#endif
