// The few lines of source that instantiate one of the device templates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "transom/tensor.hpp"

namespace transom::cuda {

/// Whether a launch's buffers start on 16-byte boundaries. That changes only the width of memory
/// instructions, so one schedule serves any addresses and gives the same bits.
struct Alignment {
  bool loads = true;
  bool stores = true;

  static constexpr int kKinds = 4;
  [[nodiscard]] int kind() const { return (loads ? 2 : 0) + (stores ? 1 : 0); }
};

/// Every new size makes a stub, and few are compiled. So a stub keeps its names, which must be
/// literals, by their addresses, and writes its text only when asked.
class Stub {
 public:
  /// `file` is in kernels/, and defines `kernel`<Config>::run(Pointers, `arguments`).
  Stub(const char* file, const char* kernel, const char* arguments, int threads);

  Stub& constant(const char* name, std::int64_t value) { return constant(name, "int", value); }
  Stub& constant(const char* name, const char* type, std::int64_t value);
  Stub& flag(const char* name, bool value) { return constant(name, "bool", value ? 1 : 0); }
  Stub& alias(const char* name, DType dtype);
  /// Names `type`, or with arguments `type`<`arguments`...>.
  Stub& alias(const char* name, const char* type, std::span<const std::int64_t> arguments);
  Stub& alias(const char* name, const char* type, std::initializer_list<std::int64_t> arguments) {
    return alias(name, type, std::span(arguments));
  }

  /// Leaves registers for this many blocks a multiprocessor; 1 unless told. With 0 the assembler
  /// aims for as many as it can, even if each load then has to wait for the one before.
  Stub& resident_blocks(int count) {
    resident_blocks_ = count;
    return *this;
  }

  [[nodiscard]] int threads() const { return threads_; }
  /// The kernel's name in the compiled module, and in profilers.
  [[nodiscard]] std::string entry() const;
  [[nodiscard]] std::string source(Alignment alignment = {}) const;

  bool operator==(const Stub&) const = default;
  struct Hash {
    std::size_t operator()(const Stub& stub) const;
  };

 private:
  enum class Form { Constant, Alias, Argument };
  struct Member {
    Form form;
    const char* name;
    const char* type;
    std::int64_t value;

    bool operator==(const Member&) const = default;
  };

  const char* file_;
  const char* kernel_;
  const char* arguments_;
  int threads_;
  int resident_blocks_ = 1;
  std::vector<Member> members_;
};

}  // namespace transom::cuda
