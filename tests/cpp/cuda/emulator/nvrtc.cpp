// A stand-in for NVRTC that builds device source with the host's compiler. Misaligned accesses and
// indices beyond an array trap.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "state.hpp"

emulator::CompilerState& emulator::compiler_state() {
  static CompilerState state;
  return state;
}

namespace {

struct Program {
  std::string source;
  std::string library;
};

int give(int* destination, int value) {
  *destination = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVRTC's names.
extern "C" {

int nvrtcVersion(int* major, int* minor) { return give(major, 13) + give(minor, 0); }
int nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
int nvrtcGetSupportedArchs(int* architectures) { return give(architectures, 90); }

int nvrtcCreateProgram(Program** program, const char* source, ...) {
  *program = new Program{source, {}};
  return 0;
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, ...) {
  const int attempt = ++emulator::compiler_state().attempts;
  if (attempt == emulator::compiler_state().failing_attempt) return 1;
  const std::string stem = std::filesystem::temp_directory_path() /
                           ("transom-" + std::to_string(getpid()) + "-" + std::to_string(attempt));
  program->library = stem + ".so";
  std::ofstream(stem + ".cpp") << program->source;
  const std::string command =
      "'" HOST_COMPILER
      "' -std=c++20 -shared -fPIC -pipe -fwrapv -fno-exceptions -ffp-contract=off"
      " -fvisibility=hidden -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"
      " -I '" EMULATOR_FOLDER "' -I '" SOURCE_FOLDER "' -include builtins.hpp '" +
      stem + ".cpp' -o '" + program->library + "'";
  const int status = std::system(command.c_str());  // NOLINT(*-command-processor, *-mt-unsafe)
  std::filesystem::remove(stem + ".cpp");
  return status;
}

int nvrtcGetCUBINSize(const Program* program, size_t* size) {
  *size = program->library.size();
  return 0;
}

int nvrtcGetCUBIN(const Program* program, char* image) {
  program->library.copy(image, program->library.size());
  return 0;
}

// The compiler's messages go straight to the terminal, and there is no PTX.
int nvrtcGetProgramLogSize(const Program* /*program*/, size_t* /*size*/) { return 0; }
int nvrtcGetProgramLog(const Program* /*program*/, char* /*log*/) { return 0; }
int nvrtcGetPTXSize(const Program* /*program*/, size_t* /*size*/) { return 1; }
int nvrtcGetPTX(const Program* /*program*/, char* /*ptx*/) { return 1; }
}
// NOLINTEND(readability-identifier-naming)
