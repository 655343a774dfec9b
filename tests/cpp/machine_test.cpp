// What the library finds out about its machine, on stand-ins for processors and control groups.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cpu/runtime/cpu_quota.hpp"
#include "cpu/runtime/simd_target.hpp"

namespace transom::test {
namespace {

namespace fs = std::filesystem;

// A build for one machine has no choice of target.
#if defined(__x86_64__) && !defined(HWY_COMPILE_ONLY_STATIC) && !defined(__SSE4_2__)
using cpu::simd::Target;

Target best_target_without(std::string_view feature) {
  static std::string_view missing;
  missing = feature;
  return cpu::simd::runnable_targets([](std::string_view name) { return name != missing; }).front();
}

TEST(StandInProcessor, GetsNoTargetThatUsesAFeatureItLacks) {
  for (const char* feature : {"ssse3", "sse4.1", "sse4.2"}) {
    EXPECT_EQ(best_target_without(feature), Target::Baseline) << feature;
  }
  for (const char* feature : {"avx", "avx2", "bmi", "bmi2", "fma", "f16c"}) {
    EXPECT_EQ(best_target_without(feature), Target::Sse4) << feature;
  }
  for (const char* feature : {"avx512f", "avx512vl", "avx512dq", "avx512bw"}) {
    EXPECT_EQ(best_target_without(feature), Target::Avx2) << feature;
  }
  EXPECT_EQ(best_target_without("aes"), Target::Avx512);
}

/// It would not, if a new release of Highway named a feature that the library does not know.
TEST(Processor, GetsTheTargetOfItsWidestVectors) {
  const Target widest = __builtin_cpu_supports("avx512bw") ? Target::Avx512
                        : __builtin_cpu_supports("avx2")   ? Target::Avx2
                                                           : Target::Sse4;
  EXPECT_EQ(cpu::simd::runnable_targets().front(), widest);
}
#endif

class StandInCgroup : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories(fs::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }
  [[nodiscard]] std::optional<int> quota() const { return cpu::cpu_quota(root_); }

 private:
  std::string root_ = testing::TempDir() + "transom-cgroup-" + std::to_string(getpid());
};

TEST_F(StandInCgroup, VersionTwoGivesTheLeastQuotaAboveTheProcess) {
  EXPECT_EQ(quota(), std::nullopt);
  write("/proc/self/cgroup", "0::/pods/one/job\n");
  write("/proc/self/mountinfo",
        "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  write("/sys/fs/cgroup/pods/one/job/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("/sys/fs/cgroup/pods/one/job/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota(), 8);
  write("/sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 3);
}

TEST_F(StandInCgroup, VersionTwoInANamespaceOfItsOwn) {
  write("/proc/self/cgroup", "0::/\n");
  write("/proc/self/mountinfo", "30 22 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw\n");
  write("/sys/fs/cgroup/cpu.max", "10000 100000\n");
  EXPECT_EQ(quota(), 1);
}

TEST_F(StandInCgroup, VersionOneMountedAtTheContainersGroup) {
  write("/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc\n0::/\n");
  write("/proc/self/mountinfo",
        "31 22 0:27 /elsewhere /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(quota(), 2);
}

}  // namespace
}  // namespace transom::test
