// What the fuzz targets share. An input may be refused with an InputError; all else is a fault.
#pragma once

#include "formats/recipe/recipe.h"

#include <string>
#include <string_view>
#include <vector>

namespace dtc::fuzz {

/// Each target defines this.
void tryInput(std::string_view input);

/// An input that stands for several files has this between them. seeds.py knows it too.
inline constexpr std::string_view kSeparator = "\n--8<--\n";

/// Always `count` parts; the last has the rest.
std::vector<std::string_view> split(std::string_view input, size_t count);

/// The path of `name` in this process's own folder.
std::string pathOf(const std::string &name);
/// Returns the path.
std::string writeFile(const std::string &name, std::string_view contents);

/// As if it lay in that folder.
Recipe recipeOf(const std::string &text);

} // namespace dtc::fuzz
