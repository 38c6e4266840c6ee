// The places where NVIDIA's libraries may be installed.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace dtc::cuda {

/// For messages: the places of findLibrary, in its order.
constexpr const char *kSearchedPlaces = "LD_LIBRARY_PATH, the active Python environment, the "
                                        "Python on PATH, CUDA_HOME and the system's libraries";

/// The file to load for a library that has one of these `names`, such as "libcublasLt.so.13". The
/// first place that has any of them counts, and within it the first name. A library that the
/// process has loaded already comes before all places, since two copies of one do not mix.
std::optional<std::string> findLibrary(std::span<const std::string> names);

} // namespace dtc::cuda
