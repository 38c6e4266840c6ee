#include "frontends/torch/archive/archive.h"

#include "frontends/torch/archive/schema.h"
#include "frontends/torch/archive/zip_directory.h"
#include "support/error.h"

#include <zlib.h>

namespace dtc::torch {
namespace {

/// The entries of the archive's one folder, which has the name that the file was saved under.
class Folder {
public:
  explicit Folder(const InputFile &file) : file(file) {
    for (const auto &[name, entry] : readZipDirectory(file)) {
      entries[name.substr(name.find('/') + 1)] = entry;
      if (entry.isCompressed && !name.ends_with(".py") && !name.ends_with("pkl"))
        compressed = name;
    }
  }

  void requireKnownLayout() const {
    if (has("serialized_exported_program.json") || has("data/weights/model.pt"))
      refuse("this archive has an old layout with pickled weights, which dtc never loads; export "
             "the model again with PyTorch 2.13 or later");
    if (!has("archive_format"))
      refuse(fmt::format("this is {}; write the model with "
                         "torch.export.save(torch.export.export(...), path)",
                         has("data.pkl") ? "a pickle from torch.save or torch.jit.save, which dtc "
                                           "never loads"
                                         : "a zip file, but not a .pt2 archive"));
    if (!compressed.empty())
      refuse(fmt::format("'{}' is compressed, so the archive was repacked; use the file as "
                         "torch.export.save wrote it",
                         compressed));
    if (text("archive_format") != "pt2" || text("archive_version") != "0")
      refuse("the archive's format is newer than dtc; export the model with PyTorch 2.13 to 2.16");
    if (has("byteorder") && text("byteorder") != "little")
      refuse("the archive is big-endian; export the model on a little-endian machine");
    if (!has("models/model.json"))
      refuse(
          "the archive holds no exported program named 'model'; write it with torch.export.save");
  }

  bool has(const std::string &name) const { return entries.contains(name); }
  std::string placeOf(const std::string &name) const { return file.path() + ": " + name; }

  const ZipEntry &at(const std::string &name) const {
    if (!has(name))
      refuse(fmt::format("the archive lacks '{}'; export the model again", name));
    return entries.at(name);
  }

  std::string text(const std::string &name) const {
    const ZipEntry &entry = at(name);
    std::string contents = file.read(entry.offset, entry.bytes);
    // PyTorch can be told to leave checksums at zero.
    if (entry.crc != 0 &&
        entry.crc != crc32_z(0, reinterpret_cast<const Bytef *>(contents.data()), contents.size()))
      refuse(fmt::format("'{}' is damaged: its checksum is wrong; copy or export the archive again",
                         name));
    return contents;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError("{}: {}", file.path(), cause);
  }

private:
  const InputFile &file;
  std::map<std::string, ZipEntry> entries;
  std::string compressed;
};

/// Whether all of a tensor that has elements lies in a storage of that many.
bool fits(const TensorMeta &meta, int64_t elements) {
  if (meta.offset.value < 0 || meta.offset.value >= elements)
    return false;
  int64_t room = elements - 1 - meta.offset.value;
  for (size_t dim = 0; dim < meta.sizes.size(); ++dim) {
    const int64_t steps = meta.sizes[dim].value - 1, stride = meta.strides[dim].value;
    if (stride < 0 || (steps > 0 && stride > room / steps))
      return false;
    room -= steps * stride;
  }
  return true;
}

StoredTensor locate(const Folder &folder, const std::string &directory,
                    const TensorRecord &record) {
  const TensorMeta &meta = record.meta;
  if (!meta.dtype)
    folder.refuse(fmt::format("'{}' is quantised or sparse; dtc takes dense tensors of "
                              "floats, integers and booleans",
                              record.name));
  StoredTensor tensor{.spec = {*meta.dtype, meta.shape()}, .requiresGrad = meta.requiresGrad};
  for (const Extent &stride : meta.strides)
    tensor.strides.push_back(stride.value);
  const ZipEntry &entry = folder.at(directory + record.file);
  const int64_t width = bytesOf(*meta.dtype);
  const bool hasValues = entry.bytes > 0 && !meta.isEmpty();
  if (!tensor.spec.isValid() || (hasValues && !fits(meta, entry.bytes / width)))
    folder.refuse(fmt::format("'{}' is {}, which does not fit the {} bytes of '{}'; export the "
                              "model again",
                              record.name, tensor.spec.str(), entry.bytes, record.file));
  if (hasValues)
    tensor.fileOffset = entry.offset + meta.offset.value * width;
  return tensor;
}

/// Tensors without values show their ties in no other way.
void readTies(const Folder &folder, const std::string &entry,
              std::map<std::string, StoredTensor> &tensors) {
  for (const std::vector<std::string> &names : parseTies(folder.text(entry), folder.placeOf(entry)))
    for (const std::string &name : names) {
      if (!tensors.contains(name) || tensors.at(name).spec != tensors.at(names.front()).spec)
        folder.refuse(
            fmt::format("{} ties '{}' to an unlike tensor; export the model again", entry, name));
      tensors.at(name).tiedTo = names.front();
    }
}

/// The entries that tools/python/dtc_torch/archive.py describes.
void readExtras(const Folder &folder, Archive &archive) {
  const std::string ties = "extra/dtc_ties.json", graph = "extra/dtc_evaluation.json",
                    obstacle = "extra/dtc_no_evaluation.txt";
  archive.isFromHelper = folder.has(ties);
  if (archive.isFromHelper)
    readTies(folder, ties, archive.tensors);
  if (folder.has(graph))
    archive.evaluation = parseProgram(folder.text(graph), folder.placeOf(graph));
  if (folder.has(obstacle))
    archive.obstacleToEvaluation = folder.text(obstacle);
}

void requireTensors(const Folder &folder, const Archive &archive, const Program &program) {
  for (const Program::Input &input : program.inputs)
    if (input.kind != Program::Kind::Data && !archive.tensors.contains(input.name))
      folder.refuse(
          fmt::format("the archive has no tensor '{}'; export the model again", input.name));
}

} // namespace

bool StoredTensor::isSameAs(const StoredTensor &other) const {
  if (!fileOffset || fileOffset != other.fileOffset || spec != other.spec)
    return false;
  for (size_t dim = 0; dim < strides.size(); ++dim)
    if (spec.shape[dim] > 1 && strides[dim] != other.strides[dim])
      return false;
  return true;
}

Archive Archive::read(const std::string &path) {
  const InputFile file(path);
  const Folder folder(file);
  folder.requireKnownLayout();
  const std::string graph = "models/model.json";
  Archive archive{.path = path,
                  .fileBytes = file.size(),
                  .program = parseProgram(folder.text(graph), folder.placeOf(graph))};
  for (const char *kind : {"weights", "constants"}) {
    const std::string directory = fmt::format("data/{}/", kind);
    const std::string config = fmt::format("{}model_{}_config.json", directory, kind);
    for (const TensorRecord &record :
         parseTensorRecords(folder.text(config), folder.placeOf(config)))
      archive.tensors[record.name] = locate(folder, directory, record);
  }
  readExtras(folder, archive);
  requireTensors(folder, archive, archive.program);
  if (archive.evaluation)
    requireTensors(folder, archive, *archive.evaluation);
  return archive;
}

} // namespace dtc::torch
