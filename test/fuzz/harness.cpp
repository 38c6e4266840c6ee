#include "test/fuzz/harness.h"

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace dtc::fuzz {
namespace {

struct Folder {
  Folder() { std::filesystem::create_directories(path); }
  Folder(const Folder &) = delete;
  Folder &operator=(const Folder &) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("dtc-fuzz-{}", getpid());
};

} // namespace

std::vector<std::string_view> split(std::string_view input, size_t count) {
  std::vector<std::string_view> parts;
  while (parts.size() + 1 < count) {
    parts.push_back(input.substr(0, input.find(kSeparator)));
    input.remove_prefix(std::min(input.size(), parts.back().size() + kSeparator.size()));
  }
  parts.push_back(input);
  return parts;
}

std::string pathOf(const std::string &name) {
  static const Folder folder;
  return folder.path / name;
}

std::string writeFile(const std::string &name, std::string_view contents) {
  const std::filesystem::path path = pathOf(name);
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

Recipe recipeOf(const std::string &text) { return Recipe::parse(text, pathOf("recipe.toml")); }

} // namespace dtc::fuzz

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): not our names.

/// LLVM's inline allocators poison memory that its library, built without ASan, hands out unmarked.
extern "C" const char *__asan_default_options() { return "allow_user_poisoning=0"; }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try {
    dtc::fuzz::tryInput({reinterpret_cast<const char *>(data), size});
  } catch (const dtc::InputError &) {
    return 0;
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
