// Guards for what a command writes: it replaces none of its inputs, and no failed write goes
// unseen.
#pragma once

#include "support/error.h"

#include <string>

struct stat;

namespace dtc {

/// Says that this process will replace the file at `path`, if there is one. From now on opening it
/// as an InputFile is an error, under whatever name. Call it before any thread starts.
void declareOutput(const std::string &path);

/// Throws if the file that `path` opened is a declared output.
void refuseToReadOutput(const std::string &path, const struct stat &status);

/// The error for an output that is `what`, such as "data.train".
InputError wouldBeLost(const std::string &output, std::string_view what);

/// Flushes standard output, and throws a RunError if anything that was written to it is lost.
void requireStandardOutputWritten();

} // namespace dtc
