#pragma once

#include <filesystem>

namespace dtc {

/// The folder with dtc's bin/ and lib/, wherever it has been installed or built. It is found from
/// the file that holds this code: one of dtc's programs, or libdtc in somebody else's.
const std::filesystem::path &installationFolder();

} // namespace dtc
