#include "runtime/data/names.h"

#include "runtime/data/io/text_reader.h"
#include "support/error.h"
#include "support/file.h"

#include <fmt/format.h>
#include <unistd.h>

namespace dtc::data {
namespace {

constexpr std::string_view kVocabularyFile = "vocabulary.txt";
constexpr std::string_view kClassesFile = "classes.txt";

void writeLines(const std::string &run, std::string_view name,
                const std::vector<std::string> &lines) {
  if (!lines.empty())
    writeFileAtomically(fmt::format("{}/{}", run, name),
                        fmt::format("{}\n", fmt::join(lines, "\n")));
}

} // namespace

std::string Names::keptFile(std::string_view name) const {
  const std::string path = fmt::format("{}/{}", earlier_.folder, name);
  return !earlier_.folder.empty() && access(path.c_str(), F_OK) == 0 ? path : "";
}

const Vocabulary &Names::vocabulary() {
  if (vocabulary_)
    return *vocabulary_;
  if (options_.vocabulary == "bytes")
    return vocabulary_.emplace(Vocabulary::ofBytes());
  const std::string path =
      options_.vocabulary == "words" ? keptFile(kVocabularyFile) : options_.vocabulary;
  if (path.empty()) {
    WordCounter counter;
    origin_().visitText([&](std::string_view text) { counter.add(text); });
    return vocabulary_.emplace(counter.commonest(options_.vocabularySize));
  }
  const int64_t size = vocabulary_.emplace(Vocabulary::ofLines(readLines(path), path)).size();
  if (size > options_.vocabularySize.value_or(size))
    throw InputError("{}: it has {} words with <unk> and <eos>, but data.vocabulary_size is {}",
                     path, size, *options_.vocabularySize);
  return *vocabulary_;
}

const std::vector<std::string> &Names::classes() {
  if (classes_)
    return *classes_;
  const std::string path = keptFile(kClassesFile);
  if (!path.empty() && earlier_.isFinal)
    return classes_.emplace(readLines(path));
  classes_ = origin_().classNames();
  // Data with classes that the earlier run did not know is a new task, and is numbered afresh.
  if (!path.empty() && !classes_->empty()) {
    std::vector<std::string> kept = readLines(path);
    const std::set<std::string> known(kept.begin(), kept.end());
    if (std::ranges::all_of(*classes_, [&](const auto &name) { return known.contains(name); }))
      classes_ = std::move(kept);
  }
  return *classes_;
}

void Names::keep(const std::string &run) {
  if (vocabulary_)
    writeLines(run, kVocabularyFile, vocabulary_->words());
  writeLines(run, kClassesFile, classes());
}

std::string Names::summary() {
  return (vocabulary_ ? fmt::format("vocabulary_size: {}\n", vocabulary_->size()) : "") +
         (classes().empty() ? "" : fmt::format("classes: {}\n", classes().size()));
}

} // namespace dtc::data
