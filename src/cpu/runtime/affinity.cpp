// Finds the CPUs that the pool may run on, also where OpenMP has bound the calling thread.
#include "cpu/runtime/affinity.hpp"

#include <algorithm>

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#endif

namespace transom::cpu {
namespace {

int all_cpus() { return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1); }

#ifdef __linux__
bool is_binding_requested() {
  constexpr std::array kNames{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  return std::ranges::any_of(kNames, [](const char* name) {
    return std::getenv(name) != nullptr;  // NOLINT(concurrency-mt-unsafe)
  });
}

/// Wheels bring their own, under names such as libgomp-a34b3233.so.1.
std::vector<std::string> loaded_openmp_runtimes() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    const std::string_view path = library->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp")) {
      static_cast<std::vector<std::string>*>(found)->emplace_back(path);
    }
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

std::vector<cpu_set_t> places_of(void* runtime) {
  const auto count = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
  if (count == nullptr || size == nullptr || list == nullptr) return {};
  std::vector<cpu_set_t> places(count());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(size(place));
    list(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &places[place]);
  }
  return places;
}

/// A runtime's places come from what the process had before it bound anything, as with taskset.
void add_other_places(cpu_set_t& cpus) {
  const cpu_set_t own = cpus;
  for (const std::string& path : loaded_openmp_runtimes()) {
    void* const runtime = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (runtime == nullptr) continue;
    const std::vector<cpu_set_t> places = places_of(runtime);
    dlclose(runtime);
    const auto is_own = [&](const cpu_set_t& place) { return CPU_EQUAL(&place, &own); };
    if (std::ranges::none_of(places, is_own)) continue;
    for (const cpu_set_t& place : places) CPU_OR(&cpus, &cpus, &place);
  }
}

std::optional<cpu_set_t> usable_set() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return std::nullopt;
  if (is_binding_requested()) add_other_places(cpus);
  return cpus;
}
#endif

}  // namespace

int usable_cpus() {
#ifdef __linux__
  if (const auto cpus = usable_set()) return CPU_COUNT(&*cpus);
#endif
  return all_cpus();
}

void unbind([[maybe_unused]] std::thread::native_handle_type thread) {
#ifdef __linux__
  if (const auto cpus = usable_set()) pthread_setaffinity_np(thread, sizeof *cpus, &*cpus);
#endif
}

}  // namespace transom::cpu
