// NVRTC, loaded on first use. It needs no GPU and no driver.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace transom::cuda {

class Compiler {
 public:
  /// Finds an NVRTC of at most this major version: the one already loaded, else pip's, else a
  /// toolkit's. Throws DeviceError, saying what to install, if there is none.
  explicit Compiler(int newest_major);

  /// As "13.0".
  [[nodiscard]] const std::string& version() const { return version_; }

  /// Those that it makes machine code for, ascending, as 90 for compute capability 9.0.
  [[nodiscard]] const std::vector<int>& architectures() const;
  /// Throws DeviceError for a GPU that is older than all of them.
  void check_supports(int architecture) const;

  /// Everything that the result of compile() depends on.
  [[nodiscard]] std::string key(const std::string& source, int architecture) const;

  /// Machine code, or PTX for a GPU newer than this NVRTC. `source` may include the device files.
  /// If `log` is not null, it gets the assembler's report on registers and spills.
  [[nodiscard]] std::string compile(const std::string& source, int architecture,
                                    std::string* log = nullptr) const;

 private:
  struct Api;

  std::shared_ptr<const Api> api_;
  std::string version_;
  std::string fingerprint_;
};

}  // namespace transom::cuda
