// The description of a GPU that planners work from, so that they need no real one.
#pragma once

namespace transom::cuda {

/// What a block may use on every GPU. Four such blocks fit on a multiprocessor.
inline constexpr int kSharedBytes = 48 * 1024;

/// What the planners know about a GPU.
struct Hardware {
  int architecture = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  int most_shared_bytes = kSharedBytes;  // Of a block. A multiprocessor has hardly more.
};

}  // namespace transom::cuda
