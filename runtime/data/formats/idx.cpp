#include "runtime/data/formats/formats.h"
#include "runtime/data/io/bytes.h"

#include <algorithm>
#include <array>
#include <unistd.h>
#include <zlib.h>

namespace dtc::data {
namespace {

/// An array of bytes in an IDX file, which is plain or gzipped.
class IdxFile {
public:
  IdxFile(std::string path, int dimensions, std::string_view contents)
      : path_(std::move(path)), file_(path_), stream_(gzopen(path_.c_str(), "rbe"), gzclose),
        unpacked_(path_) {
    if (!stream_)
      throw InputError("{}: cannot open: {}", path_, systemError());
    gzbuffer(stream_.get(), 1 << 16);
    readHeader(dimensions, contents);
  }

  const std::string &path() const { return path_; }
  const std::vector<int64_t> &shape() const { return spec_.shape; }

  void load() {
    if (stream_ && gzdirect(stream_.get()) != 0)
      stream_.reset();
    if (!stream_)
      return;
    std::vector<uint8_t> part(1 << 18);
    while (unpacked_.size() < spec_.bytes()) {
      const int64_t got =
          read(part.data(), std::min(std::ssize(part), spec_.bytes() - unpacked_.size()));
      if (got == 0)
        failTruncated(unpacked_.size());
      unpacked_.append(part.data(), got);
    }
    // Reading past the end makes zlib compare its checksum.
    if (uint8_t extra = 0; read(&extra, 1) != 0)
      failTooLong();
    int code = Z_OK;
    gzerror(stream_.get(), &code);
    if (code == Z_BUF_ERROR)
      throw InputError("{}: byte {}: the file is truncated", path_, file_.size());
    stream_.reset();
  }

  void readRow(int64_t index, uint8_t *target) const {
    if (unpacked_.size() > 0)
      unpacked_.read(index * rowBytes(), rowBytes(), target);
    else
      file_.read(file_.size() - spec_.bytes() + index * rowBytes(), rowBytes(), target);
  }

  int64_t rowBytes() const { return spec_.bytes() / shape()[0]; }

private:
  void readHeader(int dimensions, std::string_view contents) {
    constexpr uint8_t kUnsignedByte = 0x08;
    // Deflate cannot shrink data further, so a larger claim is not worth unpacking.
    constexpr int64_t kMaxCompression = 1032;

    const std::array<uint8_t, 4> magic = readWord();
    if (magic[0] != 0 || magic[1] != 0)
      throw InputError("{}: byte 0: not an IDX file", path_);
    if (magic[2] != kUnsignedByte || magic[3] != dimensions)
      throw InputError("{}: byte 2: {} need element type 0x08 and {} dimensions, but the file has "
                       "type {:#04x} and {}",
                       path_, contents, dimensions, magic[2], magic[3]);
    for (int dim = 0; dim < dimensions; ++dim) {
      int64_t size = 0;
      for (uint8_t byte : readWord())
        size = size << 8 | byte;
      spec_.shape.push_back(size);
    }
    const bool plain = gzdirect(stream_.get()) != 0;
    if (!spec_.isValid() || (!plain && spec_.bytes() / kMaxCompression > file_.size()))
      throw InputError("{}: byte 4: the file is too short for {}; it is truncated or damaged",
                       path_, spec_.str());
    const int64_t left = file_.size() - gztell(stream_.get());
    if (plain && left < spec_.bytes())
      failTruncated(left);
    if (plain && left > spec_.bytes())
      failTooLong();
  }

  std::array<uint8_t, 4> readWord() {
    std::array<uint8_t, 4> word{};
    if (read(word.data(), std::ssize(word)) < std::ssize(word))
      throw InputError("{}: byte {}: the file is truncated inside its header", path_, file_.size());
    return word;
  }

  /// Returns less than `bytes` only at the end of the file.
  int64_t read(uint8_t *target, int64_t bytes) {
    const auto got = static_cast<int64_t>(gzfread(target, 1, bytes, stream_.get()));
    int code = Z_OK;
    const std::string_view cause = gzerror(stream_.get(), &code);
    if (code != Z_OK && code != Z_BUF_ERROR)
      throw InputError("{}: before byte {}: the file is damaged: {}", path_,
                       gzoffset(stream_.get()), cause.substr(cause.rfind(": ") + 2));
    return got;
  }

  [[noreturn]] void failTruncated(int64_t dataBytes) const {
    throw InputError("{}: example {}: the file is truncated; its header states {} examples", path_,
                     dataBytes / rowBytes(), shape()[0]);
  }

  [[noreturn]] void failTooLong() const {
    throw InputError("{}: data follows the {} examples that the header states", path_, shape()[0]);
  }

  std::string path_;
  InputFile file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream_;
  TensorSpec spec_{DType::U8};
  /// Empty if the file is plain.
  Spool unpacked_;
};

/// MNIST's rule, with the dot that some copies have for the dash. Either file may be unpacked.
std::string labelsBeside(const std::string &images) {
  const size_t nameStart = images.rfind('/') + 1;
  for (char separator : {'-', '.'}) {
    const std::string mark = fmt::format("images{}idx3", separator);
    const size_t at = images.find(mark, nameStart);
    if (at == std::string::npos)
      continue;
    std::string labels = images;
    labels.replace(at, mark.size(), fmt::format("labels{}idx1", separator));
    const std::string other =
        labels.ends_with(".gz") ? labels.substr(0, labels.rfind('.')) : labels + ".gz";
    return access(labels.c_str(), F_OK) != 0 && access(other.c_str(), F_OK) == 0 ? other : labels;
  }
  throw InputError("{}: the name must contain 'images-idx3', so that the labels can be found under "
                   "'labels-idx1'",
                   images);
}

class IdxDataset final : public Dataset {
public:
  explicit IdxDataset(const Source &source)
      : images_(source.path, 3, "images"), labels_(labelsBeside(source.path), 1, "labels") {
    const std::vector<int64_t> &shape = images_.shape();
    if (labels_.shape()[0] != shape[0])
      throw InputError("{}: byte 4: it has {} labels, but {} has {} images", labels_.path(),
                       labels_.shape()[0], source.path, shape[0]);
    if (shape[1] == 0 || shape[2] == 0 || shape[1] > kMaxPixels / shape[2])
      throw InputError("{}: byte 8: an image cannot be {} x {} pixels", source.path, shape[1],
                       shape[2]);
    const Extent size{static_cast<int>(shape[1]), static_cast<int>(shape[2])};
    description_ = {{{field::kLabel, {DType::I64, {}}}}, Images{source.channelsOr(1), size}};
  }

  const Description &description() const override { return description_; }

  int64_t prepare(const std::set<std::string> & /*wanted*/) override {
    images_.load();
    labels_.load();
    return images_.shape()[0];
  }

  void read(int64_t row, Record &record) const override {
    uint8_t label = 0;
    labels_.readRow(row, &label);
    record.make<int64_t>(field::kLabel)[0] = label;
    ByteRaster pixels(*description_.images->size, 1);
    images_.readRow(row, pixels.values.data());
    record.picture = Picture(withChannels(std::move(pixels), description_.images->channels));
  }

  std::string placeOf(int64_t row, const std::string &field) const override {
    return fmt::format("{}: row {} of '{}'", (field == field::kImage ? images_ : labels_).path(),
                       row, field);
  }

private:
  IdxFile images_;
  IdxFile labels_;
  Description description_;
};

} // namespace

std::unique_ptr<Dataset> openIdx(const Source &source) {
  return std::make_unique<IdxDataset>(source);
}

} // namespace dtc::data
