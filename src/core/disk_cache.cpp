// The disk cache's files: their format, publication and eviction.
// An entry is a file named for its key's digest. It holds a digest of the key and the contents,
// then the contents. It is written under another name and published by rename.
#include "core/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

#include "core/check.hpp"
#include "core/digest.hpp"

namespace transom::core {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".transom";
constexpr std::size_t kDigestLength = 32;

struct File {
  fs::file_time_type used;
  std::uintmax_t bytes;
  fs::path path;
};

std::string checksum(std::string_view key, std::string_view contents) {
  return digest(std::string(key).append(contents));
}

/// The name that all users look for, and this user's own for when someone else has taken that.
std::array<fs::path, 2> entry_paths(const fs::path& folder, std::string_view key) {
  return {folder / digest(key).append(kSuffix),
          folder / digest(concat("user ", geteuid(), " ", key)).append(kSuffix)};
}

/// Entries, and the drafts that killed writers left behind.
std::vector<File> own_files(const fs::path& folder) {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (at->path().filename().string().find(kSuffix) != kDigestLength) continue;
    std::error_code gone;
    const std::uintmax_t bytes = at->file_size(gone);
    if (!gone) files.push_back({at->last_write_time(gone), bytes, at->path()});
  }
  return files;
}

/// Why a file must not be loaded; empty if it may be.
std::string_view objection_to(const struct stat& file) {
  if (!S_ISREG(file.st_mode)) return "they are not plain files";
  if (file.st_uid != geteuid() && file.st_uid != 0) return "another user owns them";
  if ((file.st_mode & (S_IWGRP | S_IWOTH)) != 0) return "other users may write to them";
  return {};
}

bool may_access(const fs::path& path, int mode) {
  return faccessat(AT_FDCWD, path.c_str(), mode, AT_EACCESS) == 0;
}

/// Why an entry is ignored; empty if it is not, or does not exist.
std::string fault_of_entry(const fs::path& path) {
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0) return {};
  std::string_view reason = objection_to(file);
  if (reason.empty() && !may_access(path, R_OK) && errno == EACCES) {
    reason = "this user may not read them";
  }
  return reason.empty() ? "" : concat("entries are ignored because ", reason);
}

std::string fault_of_storing(int error) {
  return "nothing can be stored: " + std::generic_category().message(error);
}

bool is_someone_elses(const fs::path& path) {
  struct stat file {};
  return lstat(path.c_str(), &file) == 0 && file.st_uid != geteuid();
}

/// Root's folder may be read by all, so that it can be filled for the other users of an image.
void make_folder(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories((folder / "").parent_path().parent_path(), ignored);
  mkdir(folder.c_str(), geteuid() == 0 ? 0755 : 0700);
}

/// Empty unless the file that was opened, whatever its name has become since, may be loaded.
std::string read_trusted(const fs::path& path, std::uintmax_t limit_bytes) {
  const int file = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return {};
  struct stat status {};
  std::string bytes;
  if (fstat(file, &status) == 0 && objection_to(status).empty() &&
      std::cmp_less_equal(status.st_size, limit_bytes)) {
    bytes.resize(status.st_size);
    if (read(file, bytes.data(), bytes.size()) != status.st_size) bytes.clear();
  }
  close(file);
  return bytes;
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written <= 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

void drop_oldest_beyond(const fs::path& folder, std::uintmax_t limit_bytes) {
  std::vector<File> files = own_files(folder);
  std::ranges::sort(files, std::greater{}, &File::used);
  std::uintmax_t total = 0;
  std::error_code ignored;
  for (const File& file : files) {
    total += file.bytes;
    if (total > limit_bytes) fs::remove(file.path, ignored);
  }
}

fs::path standard_folder() {
  const auto setting = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets it.
    return fs::path(value != nullptr ? value : "");
  };
  std::error_code ignored;
  if (const fs::path chosen = setting("TRANSOM_CACHE_DIR"); !chosen.empty()) {
    if (chosen == "/dev/null") return {};
    return fs::absolute(chosen, ignored);  // The process may change its directory.
  }
  if (const fs::path caches = setting("XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches / "transom";
  }
  const fs::path home = setting("HOME");
  return home.is_absolute() ? home / ".cache" / "transom" : fs::path();
}

}  // namespace

DiskCache::DiskCache(fs::path folder, std::uintmax_t limit_bytes)
    : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

const DiskCache& DiskCache::standard() {
  static const auto* const cache = new DiskCache(standard_folder());
  return *cache;
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
  if (folder_.empty()) return {};
  const auto paths = entry_paths(folder_, key);
  for (const fs::path& path : paths) {
    const std::string file = read_trusted(path, limit_bytes_);
    std::string contents = file.substr(std::min(file.size(), kDigestLength));
    if (!file.starts_with(checksum(key, contents))) continue;
    std::error_code ignored;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return contents;
  }
  for (const fs::path& path : paths) warn_once(fault_of_entry(path));
  return {};
}

void DiskCache::store(std::string_view key, std::string_view contents) const {
  if (folder_.empty()) return;
  make_folder(folder_);
  const auto [common, personal] = entry_paths(folder_, key);
  const fs::path& path = is_someone_elses(common) ? personal : common;
  const std::string draft = concat(path.string(), ".", std::random_device()());
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (file < 0) return warn_once(fault_of_storing(errno));
  const bool written = write_all(file, checksum(key, contents)) && write_all(file, contents);
  if (close(file) != 0 || !written || rename(draft.c_str(), path.c_str()) != 0) {
    warn_once(fault_of_storing(errno));
    unlink(draft.c_str());
  }
  drop_oldest_beyond(folder_, limit_bytes_);
}

void DiskCache::warn_once(std::string_view fault) const {
  if (fault.empty() || has_warned_.exchange(true)) return;
  const std::string line = concat("transom: in the disk cache ", folder_.string(), ", ", fault,
                                  ". Set TRANSOM_CACHE_DIR to use another folder.\n");
  write_all(STDERR_FILENO, line);
}

std::vector<std::string> DiskCache::faults() const {
  if (folder_.empty()) return {};
  std::set<std::string> found;
  for (const File& file : own_files(folder_)) found.insert(fault_of_entry(file.path));
  found.erase("");
  // A folder that is still to be made needs the nearest one that exists.
  for (fs::path folder = folder_; !may_access(folder / "", W_OK | X_OK);
       folder = folder.parent_path()) {
    if (errno == ENOENT && folder.has_relative_path()) continue;
    found.insert(fault_of_storing(errno));
    break;
  }
  return {found.begin(), found.end()};
}

DiskCache::Usage DiskCache::usage() const {
  Usage total;
  for (const File& file : own_files(folder_)) {
    total.entries += file.path.extension() == kSuffix ? 1 : 0;
    total.bytes += file.bytes;
  }
  return total;
}

void DiskCache::clear() const {
  std::error_code ignored;
  for (const File& file : own_files(folder_)) fs::remove(file.path, ignored);
}

}  // namespace transom::core
