// Resizing that copies: nearest, and any filter of an input that has one pixel. Enlarging is nearly
// all writes, which are fastest in whole cache lines and in order. So packs are numbered through
// the result as it lies in memory, and one may run from the end of a row into the next.
#pragma once

#include "cuda/kernels/addressing.cuh"

namespace transom::cuda {

template <class Config>
class Nearest {
  using T = typename Config::Element;

  static constexpr int kTurns = Config::kTurns;
  static constexpr int kPack = Config::kPack;
  static constexpr int kLanes = Config::kLanes;  // Channels of a pack that load together.
  static_assert(kLanes == 1 || kLanes == kPack);

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const NearestArguments& arguments) {
    const Nearest thread(pointers, arguments);
    int firsts[kTurns];
    const T* sources[kTurns][kPack / kLanes];
    T* results[kTurns];
    TRANSOM_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
      firsts[turn] = lesser(thread_number<Config, kTurns>(turn), arguments.packs - 1) * kPack;
      results[turn] = thread.locate_pack(firsts[turn], sources[turn]);
    }
    wait_for_earlier_kernels();
    Pack<T, kPack> packs[kTurns];
    TRANSOM_UNROLL for (int turn = 0; turn < kTurns; ++turn) packs[turn] = gather(sources[turn]);
    TRANSOM_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
      write(results[turn], packs[turn], arguments.results - firsts[turn]);
    }
  }

 private:
  TRANSOM_INLINE Nearest(const Pointers& pointers, const NearestArguments& arguments)
      : pointers_(pointers), arguments_(arguments), shape_(arguments.shape) {}

  TRANSOM_INLINE static Pack<T, kPack> gather(const T* const* sources) {
    if constexpr (kLanes == kPack) {
      return load<kPack>(sources[0]);
    } else {
      return Pack<T, kPack>::of([&](int at) { return *sources[at]; });
    }
  }

  TRANSOM_INLINE static void write(T* result, const Pack<T, kPack>& pack, int room) {
    if (!Config::kWraps || room >= kPack) {
      store(result, pack);
    } else {
      TRANSOM_UNROLL for (int at = 0; at < kPack - 1; ++at) {
        if (at < room) result[at] = pack[at];
      }
    }
  }

  TRANSOM_INLINE int picked(int a, int position) const {
    return core::nearest_by_scale(specialised<Config>(shape_.axes[a]), position);
  }

  TRANSOM_INLINE Item row_numbered(int number) const {
    Item row{};
    row.at[kHeight] = arguments_.height.take(number);
    if constexpr (Config::kHasDepth) row.at[kDepth] = arguments_.depth.take(number);
    row.plane = number;
    return row;
  }

  TRANSOM_INLINE const T* source_of(const Item& row) const {
    return source_plane<Config>(pointers_, shape_, row.plane, 0)
        .at(picked(kDepth, row.at[kDepth]), picked(kHeight, row.at[kHeight]), 0);
  }

  /// Takes an element's channel off its number within a row.
  TRANSOM_INLINE int take_channel(int& number) const {
    return Config::kPlanar ? 0 : arguments_.inner.take(number);
  }

  /// Where the pack that starts with result element `first` goes, and where it comes from.
  TRANSOM_INLINE T* locate_pack(int first, const T** sources) const {
    int number = first;
    int start = arguments_.row.take(number);
    const Item row = row_numbered(number);
    const T* const line = settled(source_of(row));
    const Item following = row_numbered(lesser(number + 1, arguments_.rows - 1));
    const T* const next = Config::kWraps ? settled(source_of(following)) : line;
    const auto source = source_plane<Config>({}, shape_, 0, 0);
    TRANSOM_UNROLL for (int at = 0; at < kPack / kLanes; ++at) {
      const int beyond = start + at - static_cast<int>(arguments_.row.value);
      const bool wraps = Config::kWraps && at > 0 && beyond >= 0;
      int column = wraps ? beyond : start + at;
      const int channel = take_channel(column);
      sources[at] = advanced(wraps ? next : line, picked(kWidth, column) * source.column_stride() +
                                                      channel * source.channel_stride());
    }
    if constexpr (Config::kFlat) return static_cast<T*>(pointers_.result) + first;
    const int channel = take_channel(start);
    return result_plane<Config>(pointers_, shape_, row.plane, channel)
        .at(row.at[kDepth], row.at[kHeight], start);
  }

  const Pointers& pointers_;
  const NearestArguments& arguments_;
  const Shape& shape_;
};

}  // namespace transom::cuda
