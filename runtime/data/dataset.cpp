#include "runtime/data/dataset.h"

#include "runtime/data/formats.h"
#include "support/error.h"

#include <fmt/format.h>

namespace dtc {

std::unique_ptr<Dataset> openDataset(const std::string &format, const std::string &path) {
  using Opener = std::unique_ptr<Dataset> (*)(const std::string &);
  static const std::map<std::string, Opener> kFormats = {{"arrays", openArrays}, {"idx", openIdx}};

  auto opener = kFormats.find(format);
  if (opener == kFormats.end()) {
    std::vector<std::string> names;
    names.reserve(kFormats.size());
    for (const auto &known : kFormats)
      names.push_back(known.first);
    throw InputError("{}: data.format '{}' is unknown; the formats are {}", path, format,
                     fmt::join(names, ", "));
  }
  std::unique_ptr<Dataset> dataset = opener->second(path);
  if (dataset->description().rows == 0)
    throw InputError("{}: the file holds no examples", path);
  return dataset;
}

} // namespace dtc
