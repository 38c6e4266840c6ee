#include "runtime/data/io/paths.h"

#include "formats/recipe/recipe.h"
#include "support/error.h"

#include <algorithm>
#include <charconv>
#include <glob.h>
#include <memory>
#include <set>

namespace dtc::data {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 1 << 20;

bool isPresent(const std::string &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// The folders at the start that exist are no part of the pattern, whatever is in their names.
size_t endOfExistingFolders(const std::string &pattern) {
  size_t end = 0;
  for (size_t slash = 0; (slash = pattern.find('/', slash + 1)) != std::string::npos &&
                         isPresent(pattern.substr(0, slash));)
    end = slash;
  return end;
}

std::string escapeExistingFolders(const std::string &pattern) {
  const size_t end = endOfExistingFolders(pattern);
  std::string escaped;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (i < end && std::string_view("*?[\\").find(pattern[i]) != std::string_view::npos)
      escaped += '\\';
    escaped += pattern[i];
  }
  return escaped;
}

/// What "08..10" stands for. Empty if the text is no such range.
std::vector<std::string> numbersIn(std::string_view text) {
  int64_t first = 0, last = 0;
  const char *end = text.data() + text.size();
  const auto from = std::from_chars(text.data(), text.data() + text.size(), first);
  if (from.ec != std::errc() || !std::string_view(from.ptr, end).starts_with(".."))
    return {};
  const auto to = std::from_chars(from.ptr + 2, end, last);
  if (to.ec != std::errc() || to.ptr != end || first < 0 || last < 0)
    return {};
  std::vector<std::string> numbers;
  const auto count = std::min<int64_t>(std::abs(last - first), kMaxFiles) + 1;
  const auto digits = first <= last ? from.ptr - text.data() : end - from.ptr - 2;
  numbers.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    numbers.push_back(fmt::format("{:0{}}", first <= last ? first + i : first - i, digits));
  return numbers;
}

/// The patterns that the first list or range in braces gives, as in a shell. Empty if there is
/// none.
std::vector<std::string> expandBraces(const std::string &pattern) {
  for (size_t open = endOfExistingFolders(pattern);
       (open = pattern.find('{', open)) != std::string::npos; ++open) {
    std::vector<std::string> choices(1);
    size_t close = open + 1;
    for (int depth = 0; close < pattern.size() && (depth > 0 || pattern[close] != '}'); ++close) {
      depth += pattern[close] == '{' ? 1 : pattern[close] == '}' ? -1 : 0;
      if (depth == 0 && pattern[close] == ',')
        choices.emplace_back();
      else
        choices.back() += pattern[close];
    }
    if (choices.size() == 1)
      choices = numbersIn(choices[0]);
    if (close == pattern.size() || choices.empty())
      continue;
    for (std::string &choice : choices)
      choice.insert(0, pattern, 0, open).append(pattern, close + 1);
    return choices;
  }
  return {};
}

/// `outer` are the folders around this one, to which a link may lead back.
void visitInside(const fs::path &folder, std::vector<fs::path> outer,
                 const std::function<void(const fs::path &)> &visit) {
  std::error_code ignored;
  auto isThis = [&](const fs::path &path) { return fs::equivalent(path, folder, ignored); };
  const bool isRun = !outer.empty() && (isPresent(folder / "recipe.resolved.toml") ||
                                        isPresent(folder / "metrics.jsonl"));
  if (isRun || std::ranges::any_of(outer, isThis))
    return;
  outer.push_back(folder);
  std::vector<fs::path> inner;
  for (const fs::directory_entry &entry : listFolder(folder))
    if (entry.is_directory(ignored))
      inner.push_back(entry.path());
    else
      visit(entry.path());
  for (const fs::path &path : inner)
    visitInside(path, outer, visit);
}

void expand(const std::string &pattern, std::vector<std::string> &files) {
  if (isPresent(pattern)) {
    files.push_back(pattern);
  } else if (const std::vector<std::string> choices = expandBraces(pattern); !choices.empty()) {
    for (const std::string &choice : choices)
      expand(choice, files);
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

void visitTree(const fs::path &folder, const std::function<void(const fs::path &)> &visit) {
  visitInside(folder, {}, visit);
}

bool hasAnyExtension(std::string_view path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](auto known) { return hasExtension(path, known); });
}

std::string_view withoutPacking(std::string_view path) {
  return hasAnyExtension(path, {".gz", ".xz", ".bz2", ".zst"}) ? path.substr(0, path.rfind('.'))
                                                               : path;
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
