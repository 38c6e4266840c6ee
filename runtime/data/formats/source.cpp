#include "runtime/data/formats/formats.h"

namespace dtc::data {

std::vector<std::string>
Source::files(std::string_view what,
              const std::function<bool(const std::string &)> &belongs) const {
  std::vector<std::string> own = ownFiles(listFiles(path, what, belongs));
  if (!isFolder(path))
    return own;
  std::vector<std::string> similar;
  visitTree(path, [&](const std::filesystem::path &file) {
    const std::string name = file.filename();
    if (belongs(name) || belongs(std::string(withoutPacking(name))))
      similar.push_back(file);
  });
  const std::set<std::string> read(own.begin(), own.end());
  LeftOut others;
  for (const std::string &file : ownFiles(std::move(similar)))
    if (!read.contains(file))
      others.add(file);
  if (others.count > 0)
    warn(fmt::format("{}: it is compressed or in a subfolder, so {} does not stand for it; leaving "
                     "out {}, which a pattern can name",
                     others.first, path, others.counted("such file")));
  return own;
}

} // namespace dtc::data
