// Turning text into numbers without a tokenizer: by words or by bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace dtc::data {

inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

/// Cuts text, which may come in parts, at white space. A line that has words ends with "<eos>".
class WordSplitter {
public:
  using Visit = std::function<void(const std::string &)>;

  void add(std::string_view text, const Visit &visit);

private:
  std::string word_;
  bool lineHasWords_ = false;
};

class Vocabulary {
public:
  static Vocabulary ofBytes() { return {}; }
  /// One word on each line that is not blank. "<unk>" and "<eos>" are added if they are missing.
  static Vocabulary ofLines(const std::vector<std::string> &lines, const std::string &path);

  bool isOfBytes() const { return words_.empty(); }
  int64_t size() const { return isOfBytes() ? 256 : std::ssize(words_); }
  const std::vector<std::string> &words() const { return words_; }
  /// The token that ends a line.
  int32_t end() const { return end_; }

  /// Appends the tokens of the next part of a text, for which `splitter` keeps the place.
  void encode(std::string_view text, WordSplitter &splitter, std::vector<int32_t> &tokens) const;

private:
  int32_t add(const std::string &word);

  std::vector<std::string> words_;
  std::unordered_map<std::string, int32_t> numbers_;
  int32_t unknown_ = 0;
  int32_t end_ = '\n';
};

class WordCounter {
public:
  void add(std::string_view text);
  /// "<unk>", "<eos>", and the other words from the commonest on, up to `size` in all.
  Vocabulary commonest(std::optional<int64_t> size) const;

private:
  WordSplitter splitter_;
  std::unordered_map<std::string, int64_t> counts_;
};

} // namespace dtc::data
