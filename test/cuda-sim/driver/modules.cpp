// The driver's modules and kernel launches.
#include "test/cuda-sim/driver/entry.h"

#include <cstring>

using namespace cudasim;

namespace {

constexpr int64_t kMaxSharedBytes = 48 << 10, kMaxLocalBytes = 512 << 10;

using Functions = Handles<CUfunction, ptx::Kernel, CUDA_ERROR_INVALID_HANDLE>;

struct Module {
  std::map<std::string, CUfunction> functions;
  std::map<std::string, uint64_t> variables;
};
using Modules = Handles<CUmodule, Module, CUDA_ERROR_INVALID_HANDLE>;

/// The first version of PTX that has the target.
int versionOf(int target) {
  static const std::map<int, int> kVersions = {{75, 63},  {80, 70},  {86, 71},  {87, 74},
                                               {89, 78},  {90, 78},  {100, 86}, {103, 88},
                                               {110, 90}, {120, 87}, {121, 88}};
  auto found = kVersions.find(target);
  return found == kVersions.end() ? std::numeric_limits<int>::max() : found->second;
}

/// The newest PTX that a driver compiles: 7.x for CUDA 11.x, and so on, but for CUDA 12.6 and 12.9.
int newestVersion(int driver) {
  int version = (driver / 1000 - 4) * 10 + driver % 1000 / 10;
  return version >= 86 && version <= 89 ? version - 1 : version;
}

void checkTarget(const ptx::Module &module) {
  int capability = gpu().settings.capability;
  require(module.version <= newestVersion(gpu().settings.driverVersion),
          CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "");
  if (module.version < versionOf(module.target))
    throw ptx::InvalidPtx(1, "this version of PTX has no target sm_{}", module.target);
  if (module.target > capability || (module.targetSuffix == 'a' && module.target != capability) ||
      (module.targetSuffix == 'f' && module.target / 10 != capability / 10))
    throw ptx::InvalidPtx(1, "code for sm_{} does not run on sm_{}", module.target, capability);
}

void checkLimits(const ptx::Kernel &kernel, const ptx::Module &module, int line) {
  auto check = [&](const char *space, int64_t bytes, int64_t limit) {
    if (bytes > limit)
      throw ptx::InvalidPtx(line, "{} has {} bytes of {}, but the limit is {}", kernel.name, bytes,
                            space, limit);
  };
  check("parameters", kernel.parameterBytes, module.version >= 81 ? 32764 : 4096);
  check("shared memory", kernel.sharedBytes, kMaxSharedBytes);
  check("local memory", kernel.localBytes, kMaxLocalBytes);
}

Module load(const char *text) {
  ptx::Module source = ptx::parse(text);
  checkTarget(source);
  Module module;
  for (const ptx::Variable &variable : source.variables) {
    if (variable.space != ptx::Space::Global && variable.space != ptx::Space::Constant)
      continue;
    if (variable.external)
      throw ptx::InvalidPtx(variable.line, "unresolved external variable {}", variable.name);
    uint64_t address = module.variables[variable.name] = gpu().memory.allocate(variable.bytes);
    gpu().statistics.moduleBytes += variable.bytes;
    std::byte *data = gpu().memory.at(address, variable.bytes, variable.name);
    std::fill(std::ranges::copy(variable.contents, data).out, data + variable.bytes, std::byte{});
  }
  for (const ptx::Function &function : source.functions) {
    if (!function.isEntry)
      continue;
    ptx::Kernel kernel = ptx::decode(source, function, module.variables);
    checkLimits(kernel, source, function.line);
    if (!module.functions.emplace(function.name, Functions::add(std::move(kernel))).second)
      throw ptx::InvalidPtx(function.line, "{} is defined twice", function.name);
  }
  return module;
}

uint64_t product(const ptx::Dimensions &sizes) { return uint64_t{sizes[0]} * sizes[1] * sizes[2]; }

void checkLaunch(const ptx::Kernel &kernel, const ptx::Launch &launch) {
  constexpr ptx::Dimensions kMaxGrid{0x7FFF'FFFF, 65535, 65535}, kMaxBlock{1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    requireValue(launch.grid[axis] >= 1 && launch.grid[axis] <= kMaxGrid[axis],
                 "{}: the grid is {}", kernel.name, fmt::join(launch.grid, " x "));
    requireValue(launch.block[axis] >= 1 && launch.block[axis] <= kMaxBlock[axis] &&
                     product(launch.block) <= 1024,
                 "{}: the block is {}", kernel.name, fmt::join(launch.block, " x "));
  }
  requireValue(product(launch.block) <= product(kernel.maxThreads.value_or(launch.block)) &&
                   launch.block == kernel.requiredThreads.value_or(launch.block),
               "{} was not compiled for a block of {}", kernel.name,
               fmt::join(launch.block, " x "));
  requireValue(kernel.sharedBytes + launch.dynamicSharedBytes <= kMaxSharedBytes,
               "{} has more than {} bytes of shared memory", kernel.name, kMaxSharedBytes);
}

} // namespace

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned optionCount,
                            CUjit_option *options, void **values) {
  return contextCall(__func__, [&] {
    checkNoCaptureForbids();
    char *log = nullptr;
    void *noSize = nullptr, **logSize = &noSize;
    for (unsigned i = 0; i < optionCount; ++i) {
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
        log = static_cast<char *>(values[i]);
      else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        logSize = &values[i];
      else
        refuse(CUDA_ERROR_NOT_SUPPORTED, "option {} is not simulated", +options[i]);
    }
    // The size is the option's value itself, and becomes the size of the log.
    auto writeLog = [&](const char *text) {
      if (!log || !*logSize)
        return;
      std::snprintf(log, static_cast<unsigned>(addressOf(*logSize)), "%s", text);
      *logSize = std::bit_cast<void *>(std::strlen(log));
    };
    try {
      *module = Modules::add(load(static_cast<const char *>(image)));
      writeLog("");
    } catch (const ptx::InvalidPtx &error) {
      writeLog(error.what());
      refuse(CUDA_ERROR_INVALID_PTX, "{}", log ? "" : error.what());
    }
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return contextCall(__func__, [&] {
    checkNoCaptureForbids();
    gpu().waitForAll();
    const Module &module = Modules::get(handle);
    for (const auto &[name, function] : module.functions)
      Functions::remove(function);
    for (const auto &[name, address] : module.variables) {
      gpu().statistics.moduleBytes -= gpu().memory.regionAt(address).bytes;
      gpu().memory.free(address);
    }
    Modules::remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return contextCall(__func__, [&] {
    const auto &functions = Modules::get(module).functions;
    require(functions.contains(name), CUDA_ERROR_NOT_FOUND, "");
    *function = functions.at(name);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **arguments, void **extra) {
  return contextCall(__func__, [&] {
    std::shared_ptr<ptx::Kernel> kernel = Functions::share(function);
    auto launch = std::make_shared<ptx::Launch>(
        ptx::Launch{{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes});
    checkLaunch(*kernel, *launch);
    require(!extra, CUDA_ERROR_NOT_SUPPORTED, "`extra` is not simulated");
    requireValue(arguments || kernel->parameters.empty(), "{} has parameters", kernel->name);
    launch->parameters.resize(kernel->parameterBytes);
    for (const ptx::Parameter &parameter : kernel->parameters)
      std::memcpy(&launch->parameters[parameter.offset], *arguments++, parameter.bytes);
    Stream::get(stream).enqueue([launch, code = std::weak_ptr(kernel)] {
      if (code.expired())
        throw Fault(Fault::IllegalInstruction, "a graph launches a kernel that has been unloaded");
      const ptx::Kernel &loaded = *code.lock();
      Scheduler &scheduler = gpu().scheduler;
      for (ptx::GlobalAccess access : ptx::run(loaded, *launch, gpu().memory, scheduler.random()))
        scheduler.races.use(access.address, access.bytes, access.writes, loaded.name);
      return true;
    });
    ++gpu().statistics.kernelLaunches;
  });
}
