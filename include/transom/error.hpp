// The exceptions that the library throws.
#pragma once

#include <stdexcept>

namespace transom {

/// A wrong value, rank, dtype or device. Thrown before any memory is touched.
class ArgumentError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// A valid call that the machine cannot run: no driver, no NVRTC, or a failed launch.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace transom
