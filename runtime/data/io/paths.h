// From a path in a recipe to the files that it stands for.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

namespace dtc::data {

/// The entries of a folder in order of their names, without hidden ones and archivers' litter.
std::vector<std::filesystem::directory_entry> listFolder(const std::string &path);

bool isFolder(const std::string &path);

/// Visits the files at any depth: those of a folder, and then its subfolders, each in the order of
/// their names. It passes over the folders of runs, and links that lead back.
void visitTree(const std::filesystem::path &folder,
               const std::function<void(const std::filesystem::path &)> &visit);

/// In capitals or not.
bool hasAnyExtension(std::string_view path, std::initializer_list<std::string_view> extensions);
/// Drops the extension of a compression, such as ".gz".
std::string_view withoutPacking(std::string_view path);

/// The files that `path` names: itself, those of a folder whose names `belongs` accepts, or those
/// that a pattern matches. A pattern has `*`, `?` or `[...]`, or braces such as `{000..127}` and
/// `{a,b}`, of which none may be missing. Throws an InputError that asks for `what` if there are
/// none.
std::vector<std::string> listFiles(const std::string &path, std::string_view what,
                                   const std::function<bool(const std::string &)> &belongs);

/// Drops the files that one of `paths` names or, as a folder, holds. A path that would leave none
/// is passed over, since its user means to take the same data twice.
std::vector<std::string> withoutFilesOf(const std::vector<std::string> &paths,
                                        std::vector<std::string> files);

} // namespace dtc::data
