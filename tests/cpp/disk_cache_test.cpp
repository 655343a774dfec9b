// Every fault of the disk cache is a miss, and nothing worse.
#include "core/disk_cache.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace transom::test {
namespace {

namespace fs = std::filesystem;

class DiskCache : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  static fs::path new_folder() {
    std::string name = fs::temp_directory_path() / "transom-test-XXXXXX";
    return mkdtemp(name.data());
  }

  /// Stores one entry, and returns its file.
  fs::path stored() {
    cache_.clear();
    cache_.store("key", contents_);
    EXPECT_EQ(cache_.load("key"), contents_);
    return fs::directory_iterator(cache_.folder())->path();
  }

  fs::path root_ = new_folder();
  core::DiskCache cache_{root_ / "cache"};
  std::string contents_ = std::string(5000, 'x') + '\0' + "\r\n";
};

/// Acts as another user while it lasts, which takes root.
class AsUser {
 public:
  explicit AsUser(uid_t user) { EXPECT_EQ(seteuid(user), 0); }
  AsUser(const AsUser&) = delete;
  AsUser& operator=(const AsUser&) = delete;
  ~AsUser() { EXPECT_EQ(seteuid(0), 0); }
};

class SharedDiskCache : public DiskCache {
 protected:
  static constexpr uid_t kAnn = 60001;
  static constexpr uid_t kBob = 60002;

  void SetUp() override {
    if (geteuid() != 0 || seteuid(kAnn) != 0 || seteuid(0) != 0) {
      GTEST_SKIP() << "only root can act as other users";
    }
    fs::permissions(root_, fs::perms::all | fs::perms::sticky_bit);
  }
  void TearDown() override {
    umask(usual_mask_);
    DiskCache::TearDown();
  }

 private:
  mode_t usual_mask_ = umask(022);
};

using Faults = std::vector<std::string>;

TEST_F(DiskCache, KeepsEntriesApartInAFolderThatOnlyItsOwnerMayChange) {
  stored();
  EXPECT_FALSE(cache_.load("another key"));
  EXPECT_EQ(fs::status(cache_.folder()).permissions() &
                (fs::perms::group_write | fs::perms::others_write),
            fs::perms::none);
  EXPECT_EQ(cache_.faults(), Faults{});
}

TEST_F(SharedDiskCache, AUsersFolderIsPrivate) {
  const AsUser ann(kAnn);
  stored();
  EXPECT_EQ(fs::status(cache_.folder()).permissions(), fs::perms::owner_all);
}

TEST_F(SharedDiskCache, RootsEntriesServeEveryone) {
  stored();
  const AsUser ann(kAnn);
  EXPECT_EQ(cache_.load("key"), contents_);
  EXPECT_EQ(cache_.faults(), Faults{"nothing can be stored: Permission denied"});
}

TEST_F(SharedDiskCache, UsersOfOneFolderEachKeepTheirOwnEntry) {
  const core::DiskCache cache(root_);
  for (const uid_t user : {kAnn, kBob}) {
    const AsUser acting(user);
    EXPECT_FALSE(cache.load("key"));
    cache.store("key", std::to_string(user));
  }
  for (const uid_t user : {kAnn, kBob}) {
    const AsUser acting(user);
    EXPECT_EQ(cache.load("key"), std::to_string(user));
  }
  EXPECT_FALSE(cache.load("key"));
  EXPECT_EQ(cache.faults(), Faults{"entries are ignored because another user owns them"});
}

TEST_F(DiskCache, ATruncatedEntryIsAMiss) {
  for (const std::uintmax_t size : {0, 10, 32, 4000}) {
    fs::resize_file(stored(), size);
    EXPECT_FALSE(cache_.load("key")) << size;
  }
}

TEST_F(DiskCache, AnAlteredEntryIsAMiss) {
  for (const int at : {0, 31, 32, 4000}) {
    std::fstream(stored(), std::ios::in | std::ios::out).seekp(at).put('?');
    EXPECT_FALSE(cache_.load("key")) << at;
  }
}

TEST_F(DiskCache, AnEntryThatOthersCouldWriteIsAMissWithOneWarningUntilItIsReplaced) {
  const std::string fault = "entries are ignored because other users may write to them";
  testing::internal::CaptureStderr();
  for (const fs::perms writers : {fs::perms::group_write, fs::perms::others_write}) {
    fs::permissions(stored(), writers, fs::perm_options::add);
    EXPECT_FALSE(cache_.load("key"));
    EXPECT_EQ(cache_.faults(), Faults{fault});
    cache_.store("key", contents_);
    EXPECT_EQ(cache_.load("key"), contents_);
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "transom: in the disk cache " + cache_.folder().string() + ", " + fault +
                ". Set TRANSOM_CACHE_DIR to use another folder.\n");
}

TEST_F(DiskCache, ADraftLeftByAKilledWriterIsIgnoredAndCleared) {
  const fs::path draft = stored().string() + ".abc123";
  std::ofstream(draft) << "half an entry";
  EXPECT_EQ(cache_.load("key"), contents_);
  cache_.clear();
  EXPECT_FALSE(fs::exists(draft));
}

TEST_F(DiskCache, AReadOnlyFolderStillServesItsEntries) {
  stored();
  fs::permissions(cache_.folder(), fs::perms::owner_write, fs::perm_options::remove);
  cache_.store("another key", contents_);
  EXPECT_EQ(cache_.load("key"), contents_);
  EXPECT_EQ(cache_.load("another key").has_value(), geteuid() == 0);
  fs::permissions(cache_.folder(), fs::perms::owner_all);
}

TEST_F(DiskCache, WithNoUsableFolderNothingIsKept) {
  for (const fs::path& folder : {fs::path(), stored() / "under a file"}) {
    const core::DiskCache cache(folder);
    cache.store("key", contents_);
    EXPECT_FALSE(cache.load("key"));
    EXPECT_EQ(cache.usage().entries, 0);
    EXPECT_EQ(cache.faults(),
              folder.empty() ? Faults{} : Faults{"nothing can be stored: Not a directory"});
  }
}

TEST_F(DiskCache, AFailedWriteLeavesTheOldEntryAndNoDraft) {
  const std::uintmax_t bytes = fs::file_size(stored());
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  cache_.store("key", std::string(9000, 'y'));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(cache_.load("key"), contents_);
  EXPECT_EQ(cache_.usage().bytes, bytes);
}

TEST_F(DiskCache, StaysWithinItsLimit) {
  const core::DiskCache cache(cache_.folder(), 12'000);
  for (int key = 0; key < 10; ++key) cache.store(std::to_string(key), contents_);
  EXPECT_EQ(cache.usage().entries, 2);
}

TEST_F(DiskCache, ClearingSparesOtherFiles) {
  stored();
  std::ofstream(cache_.folder() / "notes.txt") << "mine";
  cache_.clear();
  EXPECT_FALSE(cache_.load("key"));
  EXPECT_TRUE(fs::exists(cache_.folder() / "notes.txt"));
}

TEST_F(DiskCache, AReaderNeverSeesHalfOfAWrite) {
  stored();
  const std::string other(70'000, 'y');
  std::thread writer([&] {
    for (int round = 0; round < 100; ++round)
      cache_.store("key", round % 2 == 0 ? other : contents_);
  });
  for (int round = 0; round < 100; ++round) {
    const auto loaded = cache_.load("key");
    EXPECT_TRUE(loaded == contents_ || loaded == other);
  }
  writer.join();
}

}  // namespace
}  // namespace transom::test
