// The formats "tokens" and "text": one long stream of tokens, cut into examples.
#include "formats/recipe/recipe.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/formats/text_files.h"
#include "runtime/data/parsers/npy.h"
#include "support/convert.h"

namespace dtc::data {
namespace {

/// Example n is the tokens from n * length on, and its targets are those one further.
class TokenStream : public Dataset {
public:
  explicit TokenStream(const Source &source)
      : source_(source), length_(source.options.sequenceLength.value_or(1)) {
    const TensorSpec sequence{DType::I64, {length_}};
    description_.fields = {{field::kInputIds, sequence}, {field::kTargets, sequence}};
  }

  const Description &description() const final { return description_; }

  int64_t prepare(const std::set<std::string> & /*wanted*/) final {
    if (parts_.empty())
      open();
    if (tokens_ <= length_)
      throw InputError("{}: it has {} tokens, but one example takes data.sequence_length + 1 = {}",
                       source_.path, tokens_, length_ + 1);
    return (tokens_ - 1) / length_;
  }

  void read(int64_t row, Record &record) const final {
    const std::span<int64_t> window = record.make<int64_t>(field::kInputIds, length_ + 1);
    const std::span<int64_t> targets = record.make<int64_t>(field::kTargets, length_);
    std::vector<std::byte> stored(window.size_bytes());
    for (int64_t done = 0, count = 0; done <= length_; done += count) {
      const Part &part = partOf(row * length_ + done);
      const int64_t first = row * length_ + done - part.firstToken;
      count = std::min(length_ + 1 - done, part.array.spec.elements() - first);
      part.array.read(first, count, stored.data());
      convertElements(part.array.spec.dtype, stored.data(), DType::I64, &window[done], count);
    }
    std::ranges::copy(window.subspan(1), targets.begin());
    record.make<int64_t>(field::kInputIds, length_);
  }

  std::string placeOf(int64_t row, const std::string & /*field*/) const final {
    const Part &part = partOf(row * length_);
    return fmt::format("{}: the sequence from token {}", part.path,
                       row * length_ - part.firstToken);
  }

protected:
  /// Adds each file's tokens.
  virtual void open() = 0;

  void add(const std::string &path, const StoredArray &array) {
    parts_.push_back({path, array, std::exchange(tokens_, tokens_ + array.spec.elements())});
  }

  Source source_;

private:
  struct Part {
    std::string path;
    StoredArray array;
    int64_t firstToken;
  };

  const Part &partOf(int64_t token) const {
    return *std::prev(std::ranges::upper_bound(parts_, token, {}, &Part::firstToken));
  }

  int64_t length_;
  Description description_;
  std::vector<Part> parts_;
  int64_t tokens_ = 0;
};

/// Tokens of `type`, one of data.token_type's values, from `offset` to the end of the file.
StoredArray flatTokens(const std::shared_ptr<const Bytes> &file, int64_t offset,
                       std::string_view type) {
  const int64_t bytes = type == "u16" ? 2 : 4;
  if ((file->size() - offset) % bytes != 0)
    throw InputError("{}: byte {}: the file ends inside a {} token", file->name(), file->size(),
                     type);
  return {.bytes = file,
          .offset = offset,
          .spec = {type == "u32" ? DType::I64 : DType::I32, {(file->size() - offset) / bytes}},
          .elementBytes = bytes,
          .isUnsigned = type != "i32"};
}

/// The tokens of a .npy file, or of one with llm.c's header. Empty for any other.
std::optional<StoredArray> describedTokens(const std::shared_ptr<const Bytes> &file) {
  if (file->startsWith(kNpyMagic)) {
    const std::optional<StoredArray> array = parseNpy(file);
    if (!array || isFloat(array->spec.dtype) || array->spec.shape.size() != 1)
      throw InputError("{}: byte 8: tokens must be one flat array of integers", file->name());
    return array;
  }
  // llm.c's header is a mark for the type, a version and the number of tokens, and then zeros.
  constexpr int64_t kHeaderBytes = 1024;
  constexpr int32_t kMarkOfU16 = 20240520, kMarkOfU32 = 20240801;
  const int32_t mark = file->size() < kHeaderBytes ? 0 : file->valueAt<int32_t>(0);
  if (mark != kMarkOfU16 && mark != kMarkOfU32)
    return std::nullopt;
  StoredArray array = flatTokens(file, kHeaderBytes, mark == kMarkOfU16 ? "u16" : "u32");
  if (const int64_t stated = file->valueAt<uint32_t>(8); stated != array.spec.elements())
    throw InputError("{}: byte 8: its header states {} tokens, but it has {}", file->name(), stated,
                     array.spec.elements());
  return array;
}

class TokensDataset final : public TokenStream {
public:
  using TokenStream::TokenStream;

private:
  void open() override {
    const std::vector<std::string> paths =
        source_.files(".bin or .npy files", [](const std::string &name) {
          return hasExtension(name, ".bin") || hasExtension(name, ".npy");
        });
    const std::string &type = source_.options.tokenType;
    for (const std::string &path : paths) {
      const auto file = std::make_shared<FileBytes>(path, paths.size());
      const std::optional<StoredArray> array = describedTokens(file);
      if (!array && type.empty())
        throw InputError("{}: byte 0: the file has no header to say what its tokens are; set "
                         "data.token_type to \"u16\", \"u32\" or \"i32\"",
                         path);
      if (array && !type.empty() && array->elementBytes != (type == "u16" ? 2 : 4))
        throw InputError("{}: byte 0: its header states tokens of {} bits, but data.token_type is "
                         "\"{}\"",
                         path, 8 * array->elementBytes, type);
      add(path, array ? *array : flatTokens(file, 0, type));
    }
  }
};

class TextDataset final : public TokenStream {
public:
  using TokenStream::TokenStream;

  void visitText(const TextVisitor &visit) override {
    for (const std::string &path : listTextFiles(source_))
      visitTextFile(source_, path, visit);
  }

private:
  void open() override {
    const Vocabulary &vocabulary = source_.names.vocabulary();
    const auto spool = std::make_shared<Spool>(source_.path);
    const DType type = vocabulary.isOfBytes() ? DType::U8 : DType::I32;
    for (const std::string &path : listTextFiles(source_)) {
      const int64_t start = spool->size();
      WordSplitter splitter;
      visitTextFile(source_, path, [&](std::string_view text) {
        if (vocabulary.isOfBytes())
          return spool->append(text.data(), std::ssize(text));
        std::vector<int32_t> tokens;
        vocabulary.encode(text, splitter, tokens);
        spool->append(tokens.data(), std::ssize(tokens) * bytesOf(type));
      });
      add(path, {spool, start, {type, {(spool->size() - start) / bytesOf(type)}}});
    }
  }
};

} // namespace

std::unique_ptr<Dataset> openTokens(const Source &source) {
  return std::make_unique<TokensDataset>(source);
}

std::unique_ptr<Dataset> openText(const Source &source) {
  return std::make_unique<TextDataset>(source);
}

} // namespace dtc::data
