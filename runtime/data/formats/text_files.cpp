#include "runtime/data/formats/text_files.h"

#include "formats/recipe/recipe.h"
#include "runtime/data/io/paths.h"
#include "runtime/data/io/text_reader.h"

#include <nlohmann/json.hpp>

namespace dtc::data {
namespace {

std::string documentOf(std::string_view line, const std::string &key, const std::string &place) {
  nlohmann::json object;
  try {
    object = nlohmann::json::parse(line);
  } catch (const nlohmann::json::exception &error) {
    const std::string_view message = error.what();
    const bool isTorn = message.find("surrogate") != std::string_view::npos;
    throw InputError("{}: {}", place,
                     isTorn ? "the text has half of a surrogate pair, which is no character"
                            : "not JSON; the file must have one object on each line");
  }
  if (!object.is_object() || !object.contains(key) || !object[key].is_string())
    throw InputError("{}: no string under '{}', and data.fields.text names no other key", place,
                     key);
  std::string text;
  char last = '\n';
  for (const char c : object[key].get_ref<const std::string &>())
    if (std::exchange(last, c) != '\r' || c != '\n')
      text += c == '\r' ? '\n' : c;
  return text.ends_with('\n') ? text : text + '\n';
}

void visitPlainText(const std::string &path, bool anyBytes, const Dataset::TextVisitor &visit) {
  TextReader reader(path, anyBytes);
  char last = '\n';
  for (std::string text; reader.readInto(text); text.clear()) {
    visit(text);
    last = text.empty() ? last : text.back();
  }
  if (last != '\n')
    visit("\n");
}

void visitJsonLines(const Source &source, const std::string &path,
                    const Dataset::TextVisitor &visit) {
  const auto stated = source.options.fields.find("text");
  const std::string key = stated == source.options.fields.end() ? "text" : stated->second;
  std::string line;
  int64_t number = 1;
  visitPlainText(path, /*anyBytes=*/false, [&](std::string_view text) {
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; ++number) {
      line += text.substr(0, end);
      text.remove_prefix(end + 1);
      if (line.find_first_not_of(" \t") != std::string::npos)
        visit(documentOf(line, key, fmt::format("{}:{}", path, number)));
      line.clear();
    }
    line += text;
    if (std::ssize(line) > kMaxRecordBytes)
      throw InputError("{}:{}: the line is longer than {} bytes", path, number, kMaxRecordBytes);
  });
}

} // namespace

std::vector<std::string> listTextFiles(const Source &source) {
  if (!isFolder(source.path))
    return source.ownFiles(listFiles(source.path, "text", {}));
  std::vector<std::string> all, texts, others;
  visitTree(source.path, [&](const std::filesystem::path &file) { all.push_back(file); });
  std::ranges::sort(all, std::less<std::filesystem::path>());
  // A plain .json file beside the data usually describes it. C4's shards are .json.gz.
  for (const std::string &path : source.ownFiles(all)) {
    const bool isText =
        hasAnyExtension(withoutPacking(path), {".txt", ".jsonl", ".ndjson", ".json"}) &&
        !hasExtension(path, ".json");
    (isText ? texts : others).push_back(path);
  }
  if (texts.empty())
    throw InputError("{}: it holds no .txt or .jsonl files; name others with a pattern",
                     source.path);
  if (!others.empty())
    source.warn(fmt::format("{}: only .txt and .jsonl files are read from a folder; leaving out {} "
                            "file{} of other types, which a pattern can name",
                            others.front(), others.size(), others.size() == 1 ? "" : "s"));
  return texts;
}

void visitTextFile(const Source &source, const std::string &path,
                   const Dataset::TextVisitor &visit) {
  if (hasAnyExtension(withoutPacking(path), {".jsonl", ".ndjson", ".json"}))
    visitJsonLines(source, path, visit);
  else
    visitPlainText(path, /*anyBytes=*/source.options.vocabulary == "bytes", visit);
}

} // namespace dtc::data
