// The figures of a plan that both kinds of report show.
#pragma once

#include "formats/plan/plan_generated.h"

#include <array>
#include <string_view>

namespace dtc {

/// Per rank unless it says otherwise. The memory is that of the whole plan. The work is that of one
/// run of one program, counted as if every `if` were taken.
struct Costs {
  struct Traffic {
    std::string_view name;
    int64_t calls = 0;
    /// Of the larger side of each transfer.
    int64_t bytes = 0;
  };

  /// All the launches of one kernel.
  struct Kernel {
    /// As in Work.
    std::string kind, shape;
    int64_t launches = 0;
    double flops = 0, bytes = 0;
  };

  int64_t ranks = 1;
  /// Elements of the whole model.
  int64_t parameters = 0;
  int64_t trainableParameters = 0;
  int64_t plannedBytes = 0;
  /// The most that the runtime takes besides.
  int64_t overheadBytes = 0;
  int64_t offloadedBytes = 0;
  /// Of the following three, what lies in offload memory.
  int64_t offloadedParameterBytes = 0;
  int64_t offloadedOptimizerBytes = 0;
  int64_t offloadedBufferBytes = 0;
  int64_t parameterBytes = 0;
  int64_t optimizerBytes = 0;
  /// The model's buffers and constants.
  int64_t bufferBytes = 0;
  /// The parameters' 16-bit copies, which none of the above includes.
  int64_t residentCopyBytes = 0;
  int64_t offloadedCopyBytes = 0;
  /// Over all ranks, by fb::Phase. Large jobs outgrow 64-bit integers.
  std::array<double, 4> flopsByPhase{};
  int64_t generatedKernels = 0;
  int64_t libraryKernels = 0;
  int64_t launches = 0;
  /// In the order of the plan's kernels.
  std::vector<Kernel> kernels;
  /// Read plus written by the libraries' kernels, and by generated kernels and copies.
  double bytesInLibraries = 0, bytesOutsideLibraries = 0;
  /// By fb::CollectiveKind.
  std::array<Traffic, 4> collectives = {
      {{"all_reduce"}, {"all_gather"}, {"reduce_scatter"}, {"all_to_all"}}};

  static Costs of(const fb::PlanT &plan, const fb::ProgramT &program);
  double flops() const;
  double flopsOf(fb::Phase phase) const { return flopsByPhase.at(static_cast<size_t>(phase)); }
};

} // namespace dtc
