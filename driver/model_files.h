// What the files of a model hold, apart from compiling them.
#pragma once

#include "formats/recipe/provenance.h"
#include "formats/recipe/recipe.h"
#include "formats/weights/stored_part.h"

namespace dtc {

/// Of the code that the recipe names, which must have compiled. They leave out what does not change
/// its meaning: comments and blank lines, and an archive's first values, paths and line numbers.
/// They leave out the library too, so that a run goes on under a later release.
Fingerprints fingerprintSources(const Recipe &recipe);

/// The tensors of an archive or a safetensors file, by name.
std::map<std::string, StoredPart> listTensors(const std::string &file);

} // namespace dtc
