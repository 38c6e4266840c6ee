// The readers of each `data.format`. docs/data.md describes the formats.
#pragma once

#include "runtime/data/damage.h"
#include "runtime/data/io/paths.h"
#include "runtime/data/names.h"

namespace dtc::data {

/// Counts what a reader does not take, so that one message can tell of it all.
struct LeftOut {
  /// What names the first of them.
  std::string first;
  int64_t count = 0;

  void add(std::string name) { add(LeftOut{std::move(name), 1}); }
  void add(const LeftOut &more) {
    if (std::exchange(count, count + more.count) == 0)
      first = more.first;
  }
  std::string counted(std::string_view noun) const {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  }
};

/// What a reader is to read. Everything that it refers to outlives the reader.
struct Source {
  std::string path;
  bool isTraining;
  const DataOptions &options;
  Names &names;
  std::function<void(std::string_view)> warn;
  /// For training, the paths of the validation and the test data.
  std::vector<std::string> heldOut;

  /// Training leaves out the files of the other splits, as in a folder with train.bin and val.bin.
  std::vector<std::string> ownFiles(std::vector<std::string> files) const {
    return withoutFilesOf(heldOut, std::move(files));
  }
  /// As listFiles. Warns of the files in a folder that look like more of the data, but are not
  /// taken.
  std::vector<std::string> files(std::string_view what,
                                 const std::function<bool(const std::string &)> &belongs) const;
  int channelsOr(int otherwise) const {
    return static_cast<int>(options.channels.value_or(otherwise));
  }
  /// For damage found while indexing: throws it, or warns that what it `costs` is skipped.
  void meet(const Damage &damage, std::string_view costs) const {
    if (!options.skipsDamage)
      throw Damage("{}; data.on_damage = \"skip\" would leave out {}", damage.what(), costs);
    warn(fmt::format("{}; skipping {}", damage.what(), costs));
  }
};

/// The most bytes that one image file or record may have.
inline constexpr int64_t kMaxRecordBytes = 1 << 28;

/// Reads a whole image file. Throws Damage if it cannot.
Picture readPicture(const std::string &path, int channels);

std::unique_ptr<Dataset> openArrays(const Source &source);
std::unique_ptr<Dataset> openIdx(const Source &source);
std::unique_ptr<Dataset> openCifar(const Source &source);
std::unique_ptr<Dataset> openImageFolder(const Source &source);
std::unique_ptr<Dataset> openTfRecord(const Source &source);
std::unique_ptr<Dataset> openImageText(const Source &source);
std::unique_ptr<Dataset> openTokens(const Source &source);
std::unique_ptr<Dataset> openText(const Source &source);

} // namespace dtc::data
