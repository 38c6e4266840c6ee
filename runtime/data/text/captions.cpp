#include "runtime/data/text/captions.h"

#include "formats/weights/safetensors.h"
#include "runtime/data/damage.h"
#include "support/text_decoder.h"

namespace dtc::data {
namespace {

/// FNV-1a, which the Python helper computes without a library.
int64_t hashOf(std::string_view caption) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : caption)
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return static_cast<int64_t>(hash);
}

int64_t integerAt(const StoredArray &array, int64_t index) {
  return array.bytes->valueAt<int64_t>(array.offset + index * 8);
}

} // namespace

std::string tidyCaption(std::string_view caption) {
  std::string line, tidy;
  try {
    TextDecoder decoder("", TextDecoder::Accepts::Utf8);
    decoder.add(caption, line);
    decoder.finish();
  } catch (const InputError &) {
    throw Damage("the caption is not UTF-8");
  }
  std::ranges::replace(line, '\n', ' ');
  WordSplitter().add(line + " ", [&](const std::string &word) {
    tidy.append(tidy.empty() ? "" : " ").append(word);
  });
  return tidy;
}

CaptionEncoder::CaptionEncoder(const DataOptions &options, Names &names)
    : names_(names), length_(options.sequenceLength.value_or(0)) {
  if (!options.captionTokens.empty())
    openTable(options.captionTokens);
}

void CaptionEncoder::openTable(const std::string &path) {
  const std::map<std::string, StoredTensor> tensors = readSafetensorsHeader(InputFile(path));
  const auto bytes = std::make_shared<FileBytes>(path);
  std::optional<int64_t> rows;
  auto array = [&](const std::string &name, size_t dimensions) {
    const auto found = tensors.find(name);
    const TensorSpec spec = found == tensors.end() ? TensorSpec() : found->second.spec;
    if (spec.dtype != DType::I64 || spec.shape.size() != dimensions || spec.elements() == 0 ||
        spec.shape[0] != rows.value_or(spec.shape[0]))
      throw InputError("{}: tensor '{}': it is not as `dtc-torch tokenize captions` writes it",
                       path, name);
    rows = spec.shape[0];
    return StoredArray{bytes, found->second.offset, spec};
  };
  table_ = {array("caption_hash", 1), array(field::kInputIds, 2), array(field::kLength, 1)};
  length_ = table_->tokens.spec.shape[1];
}

Fields CaptionEncoder::fields() const {
  if (length_ == 0)
    return {};
  const TensorSpec sequence{DType::I64, {length_}};
  return {{field::kInputIds, sequence},
          {field::kAttentionMask, sequence},
          {field::kLength, {DType::I64, {}}}};
}

void CaptionEncoder::prepare() {
  if (!table_)
    vocabulary_ = &names_.vocabulary();
}

std::optional<int64_t> CaptionEncoder::lookUp(std::string_view caption,
                                              std::span<int64_t> tokens) const {
  const int64_t hash = hashOf(caption);
  int64_t row = 0;
  for (int64_t end = table_->hashes.spec.shape[0] - 1; row < end;) {
    const int64_t middle = row + (end - row) / 2;
    if (integerAt(table_->hashes, middle) < hash)
      row = middle + 1;
    else
      end = middle;
  }
  if (integerAt(table_->hashes, row) != hash)
    return std::nullopt;
  table_->tokens.read(row * length_, length_, std::as_writable_bytes(tokens).data());
  return integerAt(table_->lengths, row);
}

/// The end token closes even a caption that is cut short, and pads the rest.
int64_t CaptionEncoder::spell(std::string_view caption, std::span<int64_t> tokens) const {
  std::vector<int32_t> words;
  WordSplitter splitter;
  vocabulary_->encode(caption, splitter, words);
  if (!vocabulary_->isOfBytes())
    vocabulary_->encode(" ", splitter, words);
  const int64_t kept = std::min(std::ssize(words), length_ - 1);
  std::fill(std::copy_n(words.begin(), kept, tokens.begin()), tokens.end(), vocabulary_->end());
  return kept + 1;
}

bool CaptionEncoder::encode(std::string_view caption, Record &record) const {
  const std::span<int64_t> tokens = record.make<int64_t>(field::kInputIds, length_);
  const std::optional<int64_t> length = table_ ? lookUp(caption, tokens) : spell(caption, tokens);
  if (!length)
    return false;
  const std::span<int64_t> mask = record.make<int64_t>(field::kAttentionMask, length_);
  for (int64_t i = 0; i < length_; ++i)
    mask[i] = i < *length ? 1 : 0;
  record.make<int64_t>(field::kLength)[0] = *length;
  return true;
}

} // namespace dtc::data
