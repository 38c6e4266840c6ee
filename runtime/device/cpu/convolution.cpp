#include "runtime/device/cpu/convolution.h"

#include "formats/plan/shard.h"
#include "runtime/device/cpu/mapped_memory.h"
#include "runtime/device/cpu/vector/kernels.h"

#include <memory>

namespace dtc::cpu {
namespace {

/// An even cut of a range, at multiples of `unit`.
struct Cut {
  Cut(int64_t size, int64_t most, int64_t unit)
      : size(size), unit(unit),
        count(divideUp(divideUp(size, unit), std::max<int64_t>(most / unit, 1))) {}

  int64_t units() const { return divideUp(size, unit); }
  int64_t longest() const { return divideUp(units(), count) * unit; }
  ImplicitGemm::Range at(int64_t i) const {
    return {units() * i / count * unit, std::min(size, units() * (i + 1) / count * unit)};
  }

  int64_t size, unit, count;
};

/// The order of each sum does not depend on how the work is cut.
class ConvolutionKernel final : public Kernel {
public:
  ConvolutionKernel(const fb::BlockedConvolutionT &shape, const fb::TargetT &target)
      : shape_(shape), kernels_(VectorKernels::of(target)) {}

  void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) override {
    for (const auto &invocation : launch.invocations)
      run(problemOf(*invocation, arena), pool);
  }

private:
  bool isGradient() const { return shape_.partial_sums > 0; }

  ImplicitGemm problemOf(const fb::InvocationT &invocation, std::byte *arena) const {
    auto buffer = [&](size_t i) { return arena + invocation.buffers[i].offset(); };
    const DType dtype = toDType(shape_.dtype);
    return {shape_,
            {buffer(0), dtype, shape_.groups * shape_.input_channels, 1},
            {buffer(isGradient() ? 1 : 2), shape_.wide ? DType::F32 : dtype,
             shape_.groups * shape_.output_channels, 1},
            reinterpret_cast<float *>(buffer(isGradient() ? 2 : 1))};
  }

  /// Of rows, depth and outputs: pieces that stay in the second-level cache, and enough of them.
  std::array<Cut, 3> cutsOf(const ImplicitGemm &problem, int64_t threads) const {
    // The rows of a tile in registers, and the floats that the planes of Winograd's method may
    // take.
    constexpr int64_t kStrip = 6, kPlaneFloats = 96 << 10;
    const int64_t widest = !shape_.winograd ? 512
                           : isGradient()   ? 64
                                            : shape_.output_channels + shape_.panel;
    const int64_t tiles = std::clamp<int64_t>(kPlaneFloats / problem.planes() /
                                                  (shape_.input_channels + shape_.output_channels),
                                              3 * kStrip, 8 * kStrip);
    Cut outputs(shape_.output_channels, isGradient() && shape_.winograd ? 2 * widest : widest,
                shape_.panel);
    Cut rows(problem.rows(), shape_.winograd ? tiles : ImplicitGemm::kRowStep, kStrip);
    Cut depth(problem.depth(), shape_.winograd ? widest : ImplicitGemm::kDepthStep / 2,
              shape_.winograd ? kWidestLanes : kStrip);
    (isGradient() ? rows : depth).count = std::max<int64_t>(shape_.partial_sums, 1);
    Cut &spare = isGradient() ? depth : rows;
    auto items = [&] { return shape_.groups * rows.count * depth.count * outputs.count; };
    while (items() < kTasksPerThread * threads && items() % threads != 0 &&
           spare.count < spare.units())
      ++spare.count;
    return {rows, depth, outputs};
  }

  void run(const ImplicitGemm &problem, ThreadPool &pool) const {
    const auto [rows, depth, outputs] = cutsOf(problem, pool.threads());
    const int64_t items = shape_.groups * rows.count * depth.count * outputs.count;
    const int64_t tasks = std::min<int64_t>(pool.threads(), items);
    const int64_t floats =
        problem.scratchFloats(rows.longest(), depth.longest(), outputs.longest());
    float *scratch = scratchOf(tasks * floats);
    shareOut(pool, tasks, items, [&](int task, int64_t item) {
      const int64_t inner = item % shape_.groups, rest = item / shape_.groups;
      const int64_t row = rest / outputs.count / depth.count;
      kernels_.convolve[shape_.winograd / 2](problem,
                                             {.group = inner,
                                              .part = isGradient() ? row : 0,
                                              .rows = rows.at(row),
                                              .depth = depth.at(rest / outputs.count % depth.count),
                                              .outputs = outputs.at(rest % outputs.count)},
                                             scratch + task * floats);
    });
  }

  const fb::BlockedConvolutionT &shape_;
  const VectorKernels &kernels_;
};

} // namespace

std::unique_ptr<Kernel> makeConvolutionKernel(const fb::BlockedConvolutionT &convolution,
                                              const fb::TargetT &target) {
  return std::make_unique<ConvolutionKernel>(convolution, target);
}

} // namespace dtc::cpu
