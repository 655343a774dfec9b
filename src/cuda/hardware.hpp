// The description of a GPU that planners work from, so that they need no real one.
#pragma once

namespace transom::cuda {

/// What the planners know about a GPU.
struct Hardware {
  int architecture = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
};

/// What a block may use on every GPU without asking. Four such blocks fit on a multiprocessor.
inline constexpr int kSharedBytes = 48 * 1024;

}  // namespace transom::cuda
