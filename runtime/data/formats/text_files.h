// The files of the format "text", and the text that each holds.
#pragma once

#include "runtime/data/formats/formats.h"

namespace dtc::data {

/// The files that the source names. In a folder they are those of plain text and of JSON Lines, at
/// any depth, and a warning names what else is there.
std::vector<std::string> listTextFiles(const Source &source);

/// Visits the file's text in parts, and ends the last line if the file does not. The text of JSON
/// Lines is one document from each object.
void visitTextFile(const Source &source, const std::string &path,
                   const Dataset::TextVisitor &visit);

} // namespace dtc::data
