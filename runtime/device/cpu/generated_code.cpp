#include "runtime/device/cpu/generated_code.h"

#include "support/error.h"

#include <algorithm>
#include <sys/mman.h>

namespace dtc::cpu {
namespace {

using Function = void(void *const *buffers, int64_t begin, int64_t end);

/// Lays the grains of all invocations end to end, and gives each task an equal number of them.
class GeneratedKernel final : public Kernel {
public:
  GeneratedKernel(Function *function, int64_t grain) : function_(function), grain_(grain) {}

  void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) override {
    buffers_.clear();
    invocations_.clear();
    int64_t grains = 0, items = 0;
    for (const auto &invocation : launch.invocations) {
      if (invocation->extent == 0)
        continue;
      const int64_t first = grains;
      grains += (invocation->extent - 1) / grain_ + 1;
      items += invocation->extent;
      invocations_.push_back({first, grains, invocation->extent, buffers_.size()});
      for (const fb::Buffer &span : invocation->buffers)
        buffers_.push_back(arena + span.offset());
    }
    const int64_t most = pool.threads() == 1 ? 1 : pool.threads() * kTasksPerThread;
    const int64_t tasks = std::clamp<int64_t>(items / grain_, 1, most);
    pool.run(static_cast<int>(tasks),
             [&](int task) { runGrains(grains * task / tasks, grains * (task + 1) / tasks); });
  }

private:
  struct Invocation {
    int64_t firstGrain;
    int64_t endGrain;
    int64_t extent;
    size_t firstBuffer;
  };

  void runGrains(int64_t begin, int64_t end) const {
    for (auto invocation = std::ranges::upper_bound(invocations_, begin, {}, &Invocation::endGrain);
         invocation != invocations_.end() && invocation->firstGrain < end; ++invocation)
      function_(buffers_.data() + invocation->firstBuffer,
                std::max<int64_t>(begin - invocation->firstGrain, 0) * grain_,
                end >= invocation->endGrain ? invocation->extent
                                            : (end - invocation->firstGrain) * grain_);
  }

  Function *function_;
  int64_t grain_;
  std::vector<void *> buffers_;
  std::vector<Invocation> invocations_;
};

Descriptor storeInMemory(const std::vector<uint8_t> &object, const std::string &path) {
  Descriptor file(memfd_create("dtc-kernels", MFD_CLOEXEC));
  if (!file)
    throw RunError("{}: cannot load the plan's code: {}", path, systemError());
  writeAll(file, path + ": code", {reinterpret_cast<const char *>(object.data()), object.size()});
  return file;
}

} // namespace

GeneratedCode::GeneratedCode(const std::vector<uint8_t> &object, const std::string &path)
    : path_(path), file_(storeInMemory(object, path)),
      library_(fmt::format("/proc/self/fd/{}", file_.get()), SharedLibrary::Lifetime::Scoped,
               path + ": cannot load the plan's code") {}

std::unique_ptr<Kernel> GeneratedCode::kernel(const fb::GeneratedT &generated) const {
  auto *function = library_.find<Function>(generated.symbol);
  if (!function)
    throw InputError("{}: kernel '{}': the plan is invalid: its code lacks this function", path_,
                     generated.symbol);
  return std::make_unique<GeneratedKernel>(function, generated.grain);
}

} // namespace dtc::cpu
