#include "runtime/data/io/paths.h"

#include "support/error.h"

#include <algorithm>
#include <charconv>
#include <glob.h>
#include <memory>
#include <optional>
#include <set>

namespace dtc::data {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 1 << 20;

bool isPresent(const std::string &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

struct Range {
  /// Of the braces, in the pattern.
  size_t open, close;
  uint32_t first, last;
  int digits;
};

std::optional<Range> findRange(const std::string &pattern) {
  for (size_t open = 0; (open = pattern.find('{', open)) != std::string::npos; ++open) {
    Range range{open};
    const char *start = &pattern[open + 1], *end = pattern.data() + pattern.size();
    const auto first = std::from_chars(start, end, range.first);
    if (first.ec != std::errc() || !std::string_view(first.ptr, end).starts_with(".."))
      continue;
    const auto last = std::from_chars(first.ptr + 2, end, range.last);
    if (last.ec != std::errc() || *last.ptr != '}')
      continue;
    range.close = last.ptr - pattern.data();
    range.digits = static_cast<int>(first.ptr - start);
    return range;
  }
  return std::nullopt;
}

/// The folders at the start that exist are no part of the pattern, whatever is in their names.
std::string escapeExistingFolders(const std::string &pattern) {
  size_t end = 0;
  for (size_t slash = 0; (slash = pattern.find('/', slash + 1)) != std::string::npos &&
                         isPresent(pattern.substr(0, slash));)
    end = slash;
  std::string escaped;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (i < end && std::string_view("*?[\\").find(pattern[i]) != std::string_view::npos)
      escaped += '\\';
    escaped += pattern[i];
  }
  return escaped;
}

void expand(const std::string &pattern, std::vector<std::string> &files) {
  if (isPresent(pattern)) {
    files.push_back(pattern);
  } else if (const std::optional<Range> range = findRange(pattern)) {
    for (uint64_t number = range->first; number <= range->last; ++number)
      expand(fmt::format("{}{:0{}}{}", pattern.substr(0, range->open), number, range->digits,
                         pattern.substr(range->close + 1)),
             files);
  } else if (pattern.find_first_of("*?[") == std::string::npos) {
    throw InputError("{}: cannot open: No such file or directory", pattern);
  } else {
    glob_t matches{};
    const std::unique_ptr<glob_t, void (*)(glob_t *)> owner(&matches, globfree);
    if (glob(escapeExistingFolders(pattern).c_str(), GLOB_NOSORT, nullptr, &matches) != 0)
      throw InputError("{}: no file matches", pattern);
    files.insert(files.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    std::sort(files.end() - static_cast<ptrdiff_t>(matches.gl_pathc), files.end());
  }
  if (files.size() > kMaxFiles)
    throw InputError("{}: more than {} files match", pattern, kMaxFiles);
}

} // namespace

bool isFolder(const std::string &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<fs::directory_entry> listFolder(const std::string &path) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error))
    if (const std::string name = entry->path().filename(); name[0] != '.' && name != "__MACOSX")
      entries.push_back(*entry);
  if (error)
    throw InputError("{}: cannot open as a folder: {}", path, error.message());
  std::ranges::sort(entries, {},
                    [](const auto &entry) -> const std::string & { return entry.path().native(); });
  return entries;
}

std::vector<std::string> listFiles(const std::string &path, std::string_view what,
                                   const std::function<bool(const std::string &)> &belongs) {
  std::vector<std::string> files;
  if (isFolder(path)) {
    for (const fs::directory_entry &entry : listFolder(path))
      if (belongs(entry.path().filename()) && !isFolder(entry.path()))
        files.push_back(entry.path());
  } else {
    expand(path, files);
  }
  if (files.empty())
    throw InputError("{}: it holds no {}", path, what);
  return files;
}

std::vector<std::string> withoutFilesOf(const std::vector<std::string> &paths,
                                        std::vector<std::string> files) {
  auto resolved = [](const std::string &path) {
    std::error_code ignored;
    return fs::canonical(path, ignored);
  };
  for (const std::string &path : paths) {
    std::vector<std::string> named;
    try {
      expand(path, named);
    } catch (const InputError &) {
      // Whoever reads that data reports it.
      continue;
    }
    std::set<fs::path> taken;
    for (const std::string &name : named)
      taken.insert(resolved(name));
    std::vector<std::string> rest = files;
    std::erase_if(rest, [&](const std::string &file) {
      for (fs::path part = resolved(file); part.has_relative_path(); part = part.parent_path())
        if (taken.contains(part))
          return true;
      return false;
    });
    if (!rest.empty())
      files = std::move(rest);
  }
  return files;
}

} // namespace dtc::data
