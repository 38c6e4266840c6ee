#include "runtime/device/cuda/library_search.h"

#include <array>
#include <cstdio>
#include <dlfcn.h>
#include <filesystem>
#include <memory>
#include <mutex>
#include <sstream>
#include <vector>

namespace dtc::cuda {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

std::string variable(const char *name) {
  const char *value = std::getenv(name);
  return value != nullptr ? value : "";
}

Folders split(const std::string &list, char separator) {
  Folders folders;
  std::istringstream stream(list);
  for (std::string folder; std::getline(stream, folder, separator);)
    if (!folder.empty())
      folders.emplace_back(folder);
  return folders;
}

/// Only a Python itself knows where its packages are: it may be a shim of pyenv, or inherit the
/// packages of another. `python` is a word for the shell. A missing one has no packages.
Folders packageFoldersOf(const std::string &python) {
  const std::string command =
      python + R"( -c 'import sys; print(*sys.path, sep="\n")' </dev/null 2>/dev/null)";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is made of constants.
  const std::unique_ptr<FILE, int (*)(FILE *)> pipe(popen(command.c_str(), "re"), pclose);
  std::string output;
  for (int letter = 0; pipe && (letter = std::fgetc(pipe.get())) != EOF;)
    output += static_cast<char>(letter);
  return split(output, '\n');
}

/// NVIDIA's wheels unpack into nvidia/NAME/lib. For CUDA 12 each has its own NAME, and for CUDA 13
/// all but cuDNN and NCCL share "cu13".
Folders wheelsOf(const std::string &python) {
  Folders folders;
  for (const fs::path &packages : packageFoldersOf(python))
    for (const char *name :
         {"cu13", "cublas", "cuda_nvrtc", "cuda_runtime", "cudnn", "cusolver", "nccl"})
      folders.push_back(packages / "nvidia" / name / "lib");
  return folders;
}

/// The wheels of the environment that a variable names, and conda's own packages.
Folders environment(const std::string &name) {
  const fs::path prefix = variable(name.c_str());
  if (prefix.empty())
    return {};
  Folders folders = wheelsOf("\"$" + name + "/bin/python\"");
  folders.push_back(prefix / "lib");
  return folders;
}

Folders toolkit(const fs::path &root) {
  return root.empty() ? Folders() : Folders{root / "lib64", root / "lib"};
}

/// Whether the dynamic loader gives a library for this bare name.
bool loaderHas(const std::string &name, int flags) {
  void *handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NODELETE | flags);
  return handle != nullptr && dlclose(handle) == 0;
}

std::optional<std::string> findIn(const Folders &folders, std::span<const std::string> names) {
  std::error_code unreadable;
  for (const std::string &name : names)
    for (const fs::path &folder : folders)
      if (fs::exists(folder / name, unreadable))
        return fs::absolute(folder / name);
  return std::nullopt;
}

} // namespace

std::optional<std::string> findLibrary(std::span<const std::string> names) {
  // A place is listed when the search first gets there, since starting a Python takes a while.
  static constexpr std::array<Folders (*)(), 6> kPlaces = {
      [] { return split(variable("LD_LIBRARY_PATH"), ':'); },
      [] { return environment("VIRTUAL_ENV"); },
      [] { return environment("CONDA_PREFIX"); },
      [] { return wheelsOf("python3"); },
      [] { return toolkit(variable("CUDA_HOME")); },
      [] { return toolkit(variable("CUDA_PATH")); }};
  static std::array<Folders, kPlaces.size()> folders;
  static std::array<std::once_flag, kPlaces.size()> listed;

  for (const std::string &name : names)
    if (loaderHas(name, RTLD_NOLOAD))
      return name;
  for (size_t i = 0; i < kPlaces.size(); ++i) {
    std::call_once(listed[i], [i] { folders[i] = kPlaces[i](); });
    if (std::optional<std::string> file = findIn(folders[i], names))
      return file;
  }
  for (const std::string &name : names)
    if (loaderHas(name, 0))
      return name;
  return findIn(toolkit("/usr/local/cuda"), names);
}

} // namespace dtc::cuda
