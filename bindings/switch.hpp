// Whether `enable()` is on, and the calls that are left to PyTorch. Only the warning needs the GIL.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "transom/tensor.hpp"

namespace transom::python {

/// False too while this thread is passing PyTorch a call that transom has declined already.
bool is_enabled();
bool is_linear_enabled();

/// While it lives, this thread is passing PyTorch such a call.
class HandingOff {
 public:
  HandingOff();
  HandingOff(const HandingOff&) = delete;
  HandingOff& operator=(const HandingOff&) = delete;
  ~HandingOff();

 private:
  bool before_;
};

/// For transom.report().
void count_hand_off(std::string_view reason);

/// Whether an environment variable has a value other than 0.
bool is_set(const char* variable);

/// The error's message, if TRANSOM_STRICT forbids handing off calls that transom has no kernel for.
std::optional<std::string> strict_refusal(std::string_view reason);

/// Stops `enable()` from using a GPU on which transom cannot run, and warns once.
void leave_to_pytorch(Device gpu, std::string_view why);
bool is_left_to_pytorch(Device device);
void take_back_from_pytorch(Device gpu);

}  // namespace transom::python
