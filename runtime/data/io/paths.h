// From a path in a recipe to the files that it stands for.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

namespace dtc::data {

/// The entries of a folder in order of their names, without hidden ones and archivers' litter.
std::vector<std::filesystem::directory_entry> listFolder(const std::string &path);

bool isFolder(const std::string &path);

/// The files that `path` names: itself, those of a folder whose names `belongs` accepts, or those
/// that a pattern matches. A pattern has `*`, `?`, `[...]` or a range such as `{000..127}`, which
/// must be complete. Throws an InputError that asks for `what` if there are none.
std::vector<std::string> listFiles(const std::string &path, std::string_view what,
                                   const std::function<bool(const std::string &)> &belongs);

/// Drops the files that one of `paths` names or, as a folder, holds. A path that would leave none
/// is passed over, since its user means to take the same data twice.
std::vector<std::string> withoutFilesOf(const std::vector<std::string> &paths,
                                        std::vector<std::string> files);

} // namespace dtc::data
