#include "runtime/data/formats.h"
#include "support/error.h"
#include "support/file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unistd.h>
#include <zlib.h>

namespace dtc {
namespace {

/// An array of bytes in an IDX file, which is plain or gzipped.
class IdxFile {
public:
  IdxFile(std::string path, int dimensions, std::string_view contents)
      : path_(std::move(path)), fileBytes_(InputFile(path_).size()),
        stream_(gzopen(path_.c_str(), "rbe"), gzclose) {
    if (!stream_)
      throw InputError("{}: cannot open: {}", path_, systemError());
    gzbuffer(stream_.get(), 1 << 16);
    readHeader(dimensions, contents);
  }

  const std::string &path() const { return path_; }
  const std::vector<int64_t> &shape() const { return spec_.shape; }

  void load() {
    if (!stream_)
      return;
    data_.resize(spec_.bytes());
    if (const int64_t got = read(data_.data(), spec_.bytes()); got < spec_.bytes())
      failTruncated(got);
    // Reading past the end makes zlib compare its checksum.
    if (uint8_t extra = 0; read(&extra, 1) != 0)
      throw InputError("{}: data follows the {} examples that the header states", path_,
                       shape()[0]);
    int code = Z_OK;
    gzerror(stream_.get(), &code);
    if (code == Z_BUF_ERROR)
      throw InputError("{}: byte {}: the file is truncated", path_, fileBytes_);
    stream_.reset();
  }

  const uint8_t *row(int64_t index) const { return data_.data() + index * rowBytes(); }
  int64_t rowBytes() const { return spec_.bytes() / shape()[0]; }

private:
  void readHeader(int dimensions, std::string_view contents) {
    constexpr uint8_t kUnsignedByte = 0x08;
    // Deflate cannot shrink data further, so a larger claim is not worth allocating for.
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
    if (!spec_.isValid() || (!plain && spec_.bytes() / kMaxCompression > fileBytes_))
      throw InputError("{}: byte 4: the file is too short for {}; it is truncated or damaged",
                       path_, spec_.str());
    if (const int64_t left = fileBytes_ - gztell(stream_.get()); plain && left < spec_.bytes())
      failTruncated(left);
  }

  std::array<uint8_t, 4> readWord() {
    std::array<uint8_t, 4> word{};
    if (read(word.data(), std::ssize(word)) < std::ssize(word))
      throw InputError("{}: byte {}: the file is truncated inside its header", path_, fileBytes_);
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

  std::string path_;
  int64_t fileBytes_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream_;
  TensorSpec spec_{DType::U8};
  std::vector<uint8_t> data_;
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
  explicit IdxDataset(const std::string &path)
      : images_(path, 3, "images"), labels_(labelsBeside(path), 1, "labels") {
    const std::vector<int64_t> &shape = images_.shape();
    if (labels_.shape()[0] != shape[0])
      throw InputError("{}: byte 4: it has {} labels, but {} has {} images", labels_.path(),
                       labels_.shape()[0], path, shape[0]);
    description_ = {{{"image", {DType::F32, {1, shape[1], shape[2]}}}, {"label", {DType::I64, {}}}},
                    shape[0]};
  }

  const DataDescription &description() const override { return description_; }

  const std::string &fileOf(const std::string &field) const override {
    return (field == "image" ? images_ : labels_).path();
  }

  void prepare(const std::string &field) override { (field == "image" ? images_ : labels_).load(); }

  void read(const std::string &field, int64_t row, std::byte *target) const override {
    if (field == "label") {
      const int64_t label = *labels_.row(row);
      std::memcpy(target, &label, sizeof label);
      return;
    }
    const uint8_t *pixels = images_.row(row);
    for (int64_t i = 0, count = images_.rowBytes(); i < count; ++i) {
      const float value = static_cast<float>(pixels[i]) / 255;
      std::memcpy(target + i * sizeof value, &value, sizeof value);
    }
  }

private:
  IdxFile images_;
  IdxFile labels_;
  DataDescription description_;
};

} // namespace

std::unique_ptr<Dataset> openIdx(const std::string &path) {
  return std::make_unique<IdxDataset>(path);
}

} // namespace dtc
