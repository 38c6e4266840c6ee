#include "runtime/data/text/vocabulary.h"

#include "support/error.h"

#include <algorithm>

namespace dtc::data {
namespace {

const std::string kUnknown = "<unk>";
const std::string kEnd = "<eos>";
/// It parts words too, since editors put it in unseen.
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool isWhiteSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

} // namespace

void WordSplitter::add(std::string_view text, const Visit &visit) {
  for (const char c : text) {
    if (!isWhiteSpace(c)) {
      word_ += c;
      if (!word_.ends_with(kNoBreakSpace))
        continue;
      word_.resize(word_.size() - kNoBreakSpace.size());
    }
    if (!word_.empty()) {
      visit(word_);
      lineHasWords_ = true;
    }
    word_.clear();
    if (c == '\n' && std::exchange(lineHasWords_, false))
      visit(kEnd);
  }
}

int32_t Vocabulary::add(const std::string &word) {
  const auto [entry, isNew] = numbers_.try_emplace(word, static_cast<int32_t>(words_.size()));
  if (isNew)
    words_.push_back(word);
  return entry->second;
}

Vocabulary Vocabulary::ofLines(const std::vector<std::string> &lines, const std::string &path) {
  Vocabulary vocabulary;
  for (size_t line = 0; line < lines.size(); ++line) {
    std::string word = lines[line];
    word.erase(word.find_last_not_of(kWhiteSpace) + 1);
    word.erase(0, word.find_first_not_of(kWhiteSpace));
    if (word.empty())
      continue;
    if (word.find_first_of(kWhiteSpace) != std::string::npos)
      throw InputError("{}:{}: '{}' is more than one word", path, line + 1, word);
    if (vocabulary.numbers_.contains(word))
      throw InputError("{}:{}: '{}' is listed twice", path, line + 1, word);
    vocabulary.add(word);
  }
  if (vocabulary.words_.empty())
    throw InputError("{}:1: the file lists no words", path);
  vocabulary.unknown_ = vocabulary.add(kUnknown);
  vocabulary.end_ = vocabulary.add(kEnd);
  return vocabulary;
}

void Vocabulary::encode(std::string_view text, WordSplitter &splitter,
                        std::vector<int32_t> &tokens) const {
  if (isOfBytes()) {
    for (const char byte : text)
      tokens.push_back(static_cast<uint8_t>(byte));
    return;
  }
  splitter.add(text, [&](const std::string &word) {
    const auto found = numbers_.find(word);
    tokens.push_back(found == numbers_.end() ? unknown_ : found->second);
  });
}

void WordCounter::add(std::string_view text) {
  splitter_.add(text, [&](const std::string &word) { ++counts_[word]; });
}

Vocabulary WordCounter::commonest(std::optional<int64_t> size) const {
  std::vector<std::pair<int64_t, std::string_view>> ranking;
  for (const auto &[word, count] : counts_)
    if (word != kUnknown && word != kEnd)
      ranking.emplace_back(-count, word);
  std::ranges::sort(ranking);
  std::vector<std::string> words = {kUnknown, kEnd};
  for (size_t i = 0; i < ranking.size() && std::ssize(words) != size; ++i)
    words.emplace_back(ranking[i].second);
  return Vocabulary::ofLines(words, "");
}

} // namespace dtc::data
