// Stands for a profiler: named by NVTX_INJECTION64_PATH, it writes NVTX's ranges to NVTX_LOG.
#define NVTX_NO_IMPL
#include <cstdio>
#include <cstdlib>
#include <nvtx3/nvToolsExt.h>

namespace {

std::FILE *logFile = nullptr;

int push(const char *name) { return std::fprintf(logFile, "push %s\n", name); }
int pop() { return std::fputs("pop\n", logFile); }

} // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exportTable) {
  const auto *callbacks =
      static_cast<const NvtxExportTableCallbacks *>(exportTable(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable functions = nullptr;
  unsigned count = 0;
  const char *path = std::getenv("NVTX_LOG");
  logFile = path ? std::fopen(path, "we") : nullptr;
  if (!logFile || callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &count) == 0)
    return 0;
  *functions[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push);
  *functions[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
