// Finds and loads NVRTC, and compiles a stub against the embedded device source.
#include "cuda/compiler.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "core/digest.hpp"
#include "cuda/shared_library.hpp"

namespace transom::cuda {
namespace {

namespace fs = std::filesystem;

struct SourceFile {
  const char* name;
  const char* text;
};

constexpr std::array kDeviceSources{
#include "device_sources.inc"
};

// Contraction is off so that coordinates match the host's; the kernels fuse by name.
constexpr std::array kOptions{"--std=c++20", "--fmad=false", "--device-as-default-execution-space"};

SharedLibrary find_nvrtc(int newest_major) {
  const fs::path packages = SharedLibrary::folder_of(&find_nvrtc).parent_path() / "nvidia";
  std::vector<fs::path> folders{packages / "cu13/lib", packages / "cuda_nvrtc/lib", ""};
  for (const char* setting : {"CUDA_HOME", "CUDA_PATH"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here sets it.
    if (const char* toolkit = std::getenv(setting)) folders.push_back(fs::path(toolkit) / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");

  const int newest = std::clamp(newest_major, 12, 13);
  const auto name = [](int major) { return core::concat("libnvrtc.so.", major); };
  for (int major = newest; major >= 12; --major) {
    if (const SharedLibrary loaded{name(major), RTLD_NOLOAD}) return loaded;
  }
  for (const fs::path& folder : folders) {
    for (int major = newest; major >= 12; --major) {
      if (const SharedLibrary found{folder / name(major)}) return found;
    }
  }
  throw DeviceError(core::concat(
      "transom: NVRTC was not found (", name(newest), "); install it with `pip install ",
      newest == 13 ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12", "`, or set CUDA_HOME"));
}

/// For compute capabilities 9 and 10, the assemblers of CUDA 12.8 to 13.0, at least, can merge
/// `max(min(a, b), 0) == b` into one VIMNMX.RELU whose predicate is wrong. This finds any such.
bool has_miscompiled_clamp(std::string_view cubin) {
  std::array<std::uint64_t, 2> words{};
  for (; cubin.size() >= sizeof words; cubin.remove_prefix(sizeof words)) {
    std::memcpy(words.data(), cubin.data(), sizeof words);
    const bool is_clamp = (words[0] & 0x1ffU) == 0x048 && (words[1] & 0x381ffffU) == 0x3801100;
    const bool sets_predicate = (words[1] >> 17U & 0x3fU) != 0x3f;
    if (is_clamp && sets_predicate) return true;
  }
  return false;
}

}  // namespace

struct Compiler::Api {
  using Program = void*;
  /// Reads one of a program's outputs.
  struct Output {
    int (*size)(Program, std::size_t*) = nullptr;
    int (*read)(Program, char*) = nullptr;

    std::string of(Program program) const {
      std::size_t bytes = 0;
      size(program, &bytes);
      std::string text(bytes, '\0');
      read(program, text.data());
      return text;
    }
  };

  explicit Api(const SharedLibrary& library) {
    library.bind(create, "nvrtcCreateProgram");
    library.bind(destroy, "nvrtcDestroyProgram");
    library.bind(compile, "nvrtcCompileProgram");
    library.bind(log.size, "nvrtcGetProgramLogSize");
    library.bind(log.read, "nvrtcGetProgramLog");
    library.bind(cubin.size, "nvrtcGetCUBINSize");
    library.bind(cubin.read, "nvrtcGetCUBIN");
    library.bind(ptx.size, "nvrtcGetPTXSize");
    library.bind(ptx.read, "nvrtcGetPTX");

    int (*version)(int*, int*) = nullptr;
    int (*count_architectures)(int*) = nullptr;
    int (*list_architectures)(int*) = nullptr;
    library.bind(version, "nvrtcVersion");
    library.bind(count_architectures, "nvrtcGetNumSupportedArchs");
    library.bind(list_architectures, "nvrtcGetSupportedArchs");
    version(&major, &minor);
    int count = 0;
    count_architectures(&count);
    architectures.resize(count);
    list_architectures(architectures.data());

    // NVRTC opens this by name, which fails unless its folder is on the search path or it is
    // loaded.
    const SharedLibrary builtins(SharedLibrary::folder_of(version) /
                                 core::concat("libnvrtc-builtins.so.", major, ".", minor));
  }

  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  Output log;
  Output cubin;
  Output ptx;
  int major = 0;
  int minor = 0;
  std::vector<int> architectures;  // Ascending.
};

Compiler::Compiler(int newest_major)
    : api_(std::make_shared<Api>(find_nvrtc(newest_major))),
      version_(core::concat(api_->major, ".", api_->minor)) {
  std::string inputs = version_;
  for (const char* option : kOptions) inputs += option;
  for (const SourceFile& file : kDeviceSources) inputs.append(file.name).append(file.text);
  fingerprint_ = core::digest(inputs);
}

const std::vector<int>& Compiler::architectures() const { return api_->architectures; }

void Compiler::check_supports(int architecture) const {
  if (architectures().empty() || architecture < architectures().front()) {
    throw DeviceError(core::concat("transom: NVRTC ", version_, " cannot compile for sm_",
                                   architecture, "; an older NVRTC may"));
  }
}

std::string Compiler::key(const std::string& source, int architecture) const {
  return core::concat("kernel ", fingerprint_, " sm_", architecture, "\n", source);
}

std::string Compiler::compile(const std::string& source, int architecture, std::string* log) const {
  check_supports(architecture);
  const auto later = std::ranges::upper_bound(architectures(), architecture);
  const bool native = *(later - 1) == architecture;
  const std::string target = core::concat(native ? "-arch=sm_" : "-arch=compute_", *(later - 1));
  std::vector<const char*> options(kOptions.begin(), kOptions.end());
  options.push_back(target.c_str());
  // Leaves out textures and the device runtime, which take time to parse.
  if (api_->major > 12 || api_->minor >= 4) options.push_back("--minimal");
  if (log != nullptr) options.push_back("--ptxas-options=-v");

  std::array<const char*, kDeviceSources.size()> names{};
  std::array<const char*, kDeviceSources.size()> texts{};
  std::ranges::transform(kDeviceSources, names.begin(), &SourceFile::name);
  std::ranges::transform(kDeviceSources, texts.begin(), &SourceFile::text);
  Api::Program program = nullptr;
  if (api_->create(&program, source.c_str(), "stub.cu", static_cast<int>(names.size()),
                   texts.data(), names.data()) != 0) {
    throw DeviceError("transom: NVRTC could not create a program");
  }
  const std::unique_ptr<Api::Program, int (*)(Api::Program*)> owner(&program, api_->destroy);
  const auto build = [&] {
    if (api_->compile(program, static_cast<int>(options.size()), options.data()) != 0) {
      throw DeviceError(core::concat("transom: NVRTC ", version_, " could not compile\n", source,
                                     api_->log.of(program).c_str()));
    }
    if (log != nullptr) *log = api_->log.of(program);
    return (native ? api_->cubin : api_->ptx).of(program);
  };
  std::string image = build();
  if (!native || !has_miscompiled_clamp(image)) return image;
  options.push_back("--ptxas-options=-O0");  // Every other level merges them.
  return build();
}

}  // namespace transom::cuda
