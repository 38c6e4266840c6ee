#include "runtime/train/run_folder.h"

#include "support/error.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/file.h>
#include <thread>

namespace dtc {
namespace {

namespace fs = std::filesystem;

void createFolder(const std::string &path) {
  std::error_code error;
  if (fs::create_directories(path, error); error)
    throw InputError("{}: cannot create the folder: {}", path, error.message());
}

Descriptor claim(const std::string &folder) {
  using namespace std::chrono_literals;
  createFolder(folder);
  Descriptor lock(open((fs::path(folder) / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock)
    throw InputError("{}: cannot write in the folder: {}", folder, systemError());
  // The ranks of a run that was just killed may take a moment to go. Any other failure means a file
  // system without locks, which is no reason to refuse.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() > deadline)
      throw InputError("{}: another run is using this folder; wait for it, or choose another",
                       folder);
    std::this_thread::sleep_for(10ms);
  }
  return lock;
}

} // namespace

RunFolder::RunFolder(const std::string &path, bool resume)
    : path_(path), resume_(resume), lock_(claim(path)) {
  std::error_code absent;
  const bool hasMetrics = fs::file_size(metricsPath(), absent) > 0 && !absent;
  if (!resume && (hasMetrics || !CheckpointStore::ofRun(path).steps().empty()))
    throw InputError("{}: the folder holds an earlier run; continue it with --resume, or choose "
                     "another --out",
                     path);
}

void RunFolder::prepareCheckpoints(const std::string &elsewhere) {
  const CheckpointStore own = CheckpointStore::ofRun(path_);
  createFolder(elsewhere.empty() ? own.folder() : elsewhere);
  std::error_code error;
  if (elsewhere.empty())
    return;
  if (!fs::equivalent(elsewhere, path_, error))
    elsewhereLock_ = claim(elsewhere);
  if (fs::equivalent(elsewhere, own.folder(), error))
    return;

  if (!own.steps().empty())
    throw InputError("{}: the run's checkpoints are here, but save.dir is {}; move them there, or "
                     "set save.dir as before",
                     fs::canonical(own.folder()).string(), elsewhere);
  if (!resume_ && !CheckpointStore(elsewhere).steps().empty())
    throw InputError("{}: save.dir holds an earlier run's checkpoints; continue from them with "
                     "--resume, or choose another folder",
                     elsewhere);
  fs::remove(own.folder(), error);
  if (fs::create_directory_symlink(elsewhere, own.folder(), error); error)
    throw InputError("{}: cannot link to save.dir: {}", own.folder(), error.message());
}

std::string RunFolder::planPathIn(const std::string &run) { return fs::path(run) / "plan.dtc"; }

std::string RunFolder::pathOf(const char *name) const { return fs::path(path_) / name; }

} // namespace dtc
