// What else the real cuDNN needs of a driver, to compile kernels for a GPU that is only described
// to it; see test/cudnn. Nothing that it loads can run here.
#include <cstdio>

namespace {

/// CUDA_ERROR_NOT_SUPPORTED.
constexpr int kNotSupported = 801;
char object;

} // namespace

extern "C" {

int cuLibraryLoadData(void **library) {
  *library = &object;
  return 0;
}

/// The name says which GPU the kernel was written for.
int cuLibraryGetKernel(void **kernel, void * /*library*/, const char *name) {
  std::printf("  %s\n", name);
  *kernel = &object;
  return 0;
}

int cuLibraryUnload() { return 0; }

// cuDNN and NVRTC look these up, and do without them.
int cuCtxGetCurrent() { return kNotSupported; }
int cuCtxGetLimit() { return kNotSupported; }
int cuCtxPopCurrent() { return kNotSupported; }
int cuCtxPushCurrent() { return kNotSupported; }
int cuGetExportTable() { return kNotSupported; }
int cuKernelGetAttribute() { return kNotSupported; }
int cuKernelSetAttribute() { return kNotSupported; }
int cuLaunchCooperativeKernel() { return kNotSupported; }
int cuLaunchKernelEx() { return kNotSupported; }
int cuLibraryLoadFromFile() { return kNotSupported; }
int cuLinkAddData() { return kNotSupported; }
int cuLinkComplete() { return kNotSupported; }
int cuLinkCreate() { return kNotSupported; }
int cuLinkDestroy() { return kNotSupported; }
int cuOccupancyMaxPotentialClusterSize() { return kNotSupported; }
int cuStreamGetCtx() { return kNotSupported; }
}
