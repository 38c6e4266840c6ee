#include "runtime/run/folder_claim.h"

#include "support/error.h"

#include <fcntl.h>
#include <sys/file.h>
#include <thread>

namespace dtc {

namespace fs = std::filesystem;

FolderClaim::FolderClaim(const std::string &path) : path_(path) {
  using namespace std::chrono_literals;
  const fs::path lockPath = fs::path(path) / ".lock";
  std::error_code error;
  for (fs::path each = lockPath;
       each.has_filename() && !fs::exists(fs::symlink_status(each, error));
       each = each.parent_path())
    created_.push_back(each);
  if (fs::create_directories(path, error); error)
    throw InputError("{}: cannot create the folder: {}", path, error.message());
  folder_ = Descriptor(open(path.c_str(), O_PATH | O_CLOEXEC));
  lock_ = Descriptor(open(lockPath.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!folder_ || !lock_)
    throw InputError("{}: cannot write in the folder: {}", path, systemError());
  // The ranks of a run that was just killed may take a moment to go. Any other failure means a file
  // system without locks, which is no reason to refuse.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() > deadline)
      throw InputError("{}: another run is using this folder; wait for it, or choose another",
                       path);
    std::this_thread::sleep_for(10ms);
  }
}

FolderClaim::~FolderClaim() {
  // A folder that has gained other contents refuses to go.
  std::error_code ignored;
  for (const fs::path &each : created_)
    fs::remove(each, ignored);
}

std::optional<std::string> FolderClaim::find() const {
  const fs::path held = fmt::format("/proc/self/fd/{}", folder_.get());
  std::error_code ignored;
  for (const fs::path &candidate : {fs::path(path_), fs::read_symlink(held, ignored)})
    if (fs::equivalent(candidate, held, ignored))
      return candidate.string();
  return std::nullopt;
}

} // namespace dtc
