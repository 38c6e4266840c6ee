#include "runtime/data/names.h"

#include "runtime/data/io/text_reader.h"
#include "support/error.h"

#include <fmt/format.h>
#include <unistd.h>

namespace dtc::data {
namespace {

std::string asLines(const std::vector<std::string> &names) {
  for (const std::string &name : names)
    if (name.find_first_of("\r\n") != std::string::npos)
      throw InputError("the class {:?} has a line end in its name, which {} cannot hold; rename it",
                       name, Names::kClassesFile);
  return fmt::format("{}\n", fmt::join(names, "\n"));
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
  if (!path.empty() && earlier_.use == EarlierRun::Use::Evaluate)
    return classes_.emplace(readLines(path));
  classes_ = origin_().classNames();
  if (path.empty() || classes_->empty())
    return *classes_;
  std::vector<std::string> kept = readLines(path);
  const std::set<std::string> known(kept.begin(), kept.end());
  const auto novel =
      std::ranges::find_if(*classes_, [&](const auto &name) { return !known.contains(name); });
  if (novel == classes_->end())
    classes_ = std::move(kept);
  else if (earlier_.use == EarlierRun::Use::Resume)
    throw InputError("{}: the run has no class '{}', which data.train now has; restore the data's "
                     "classes, or number them afresh in a new run with --from",
                     path, *novel);
  return *classes_;
}

std::map<std::string, std::string> Names::files() const {
  std::map<std::string, std::string> files;
  if (vocabulary_ && !vocabulary_->isOfBytes())
    files[kVocabularyFile] = asLines(vocabulary_->words());
  if (classes_ && !classes_->empty())
    files[kClassesFile] = asLines(*classes_);
  return files;
}

std::string Names::summary() {
  return (vocabulary_ ? fmt::format("vocabulary_size: {}\n", vocabulary_->size()) : "") +
         (classes().empty() ? "" : fmt::format("classes: {}\n", classes().size()));
}

} // namespace dtc::data
