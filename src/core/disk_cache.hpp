// A folder of checksummed entries, bounded in size. Every fault is a miss. Entries are code, so
// only those that nobody but this user or root could have written are loaded.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace transom::core {

class DiskCache {
 public:
  static constexpr std::uintmax_t kDefaultLimitBytes = std::uintmax_t{256} << 20U;

  struct Usage {
    std::uintmax_t entries = 0;
    std::uintmax_t bytes = 0;
  };

  /// An empty path gives a cache that keeps nothing.
  explicit DiskCache(std::filesystem::path folder, std::uintmax_t limit_bytes = kDefaultLimitBytes);

  /// At TRANSOM_CACHE_DIR, where /dev/null means none, or else in the user's cache folder.
  static const DiskCache& standard();

  /// These print a line to standard error at the first fault that its user would have to mend.
  [[nodiscard]] std::optional<std::string> load(std::string_view key) const;
  void store(std::string_view key, std::string_view contents) const;

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] Usage usage() const;
  /// Why entries are ignored or cannot be stored; empty if all is well.
  [[nodiscard]] std::vector<std::string> faults() const;
  /// Removes the cache's own files, and no others.
  void clear() const;

 private:
  void warn_once(std::string_view fault) const;

  std::filesystem::path folder_;
  std::uintmax_t limit_bytes_;
  mutable std::atomic<bool> has_warned_{false};
};

}  // namespace transom::core
