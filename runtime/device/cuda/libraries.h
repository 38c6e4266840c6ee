// Finds and loads NVIDIA's libraries, for CUDA 12 or 13, wherever the user has installed them.
#pragma once

#include "support/shared_library.h"

namespace dtc::cuda {

/// Each of these loads a library for good, and adds it to loadedLibraries(). A library that is
/// missing, or that needs a newer driver, is a RunError that says what to do.
SharedLibrary loadCublasLt();
/// Also loads the NVRTC and the CUDA runtime that go with this cuDNN, where they are installed.
/// cuDNN and cudnn-frontend open those by name, and would not find them in a pip wheel.
SharedLibrary loadCudnn();
SharedLibrary loadCusolver();
SharedLibrary loadNccl();

} // namespace dtc::cuda
