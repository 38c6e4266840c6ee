// What tests of files and errors share.
#pragma once

#include "support/error.h"
#include "support/file.h"

#include <filesystem>
#include <gmock/gmock.h>

namespace dtc::test {

/// A temporary folder that goes with its contents.
class Scratch {
public:
  Scratch() {
    if (!mkdtemp(path_.data()))
      throw RunError("{}: {}", path_, systemError());
  }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string &path() const { return path_; }
  std::string operator/(std::string_view name) const { return fmt::format("{}/{}", path_, name); }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view contents) const {
    writeFileAtomically(*this / name, contents);
    return *this / name;
  }

private:
  std::string path_ = testing::TempDir() + "dtc-test-XXXXXX";
};

inline std::string contentsOf(const std::string &path) {
  const InputFile file(path);
  return file.read(0, file.size());
}

/// Matches a callable that throws an InputError with all these words in its message.
template <typename... Words>
auto refuses(const Words &...words) {
  return testing::ThrowsMessage<InputError>(testing::AllOf(testing::HasSubstr(words)...));
}

} // namespace dtc::test
