#pragma once

#include "support/file.h"

#include <filesystem>
#include <optional>
#include <vector>

namespace dtc {

/// One process's claim on a folder. It ends with the process, however that ends.
class FolderClaim {
public:
  /// Creates the folder if need be. Throws an InputError if another run is using it.
  explicit FolderClaim(const std::string &path);
  FolderClaim(const FolderClaim &) = delete;
  FolderClaim &operator=(const FolderClaim &) = delete;
  /// Removes what it has created, so that a command that is refused leaves nothing behind.
  ~FolderClaim();

  /// From now on, what it has created stays.
  void keep() { created_.clear(); }
  /// Where the folder is now: by the path that was given, unless it has been renamed. Nothing if it
  /// has been removed.
  std::optional<std::string> find() const;

private:
  std::string path_;
  /// The innermost first.
  std::vector<std::filesystem::path> created_;
  Descriptor folder_;
  Descriptor lock_;
};

} // namespace dtc
