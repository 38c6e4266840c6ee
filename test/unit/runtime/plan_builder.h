// Plans written by hand, so that the runtime is tested without the compiler.
#pragma once

#include "formats/plan/commands.h"
#include "formats/plan/shard.h"

namespace dtc::test {

/// The first training program of a PlanBuilder's plan.
inline fb::ProgramT &trainOf(const fb::PlanT &plan) { return *plan.programs.at(1); }

/// Appends a command.
template <typename Action>
Action &add(Commands &commands, Action action) {
  fb::ActionUnion &added = commands.emplace_back(std::make_unique<fb::CommandT>())->action;
  added.Set(std::move(action));
  return *static_cast<Action *>(added.value);
}

class PlanBuilder {
public:
  /// The axes are called "data" and "tensor". The plan's code is that of sample_kernels.cpp.
  explicit PlanBuilder(const std::vector<int64_t> &mesh = {1});

  fb::Span allocate(int64_t bytes);
  fb::TensorT &addTensor(std::vector<std::unique_ptr<fb::TensorT>> &list, const std::string &name,
                         const TensorSpec &spec, const std::vector<fb::SplitT> &splits = {});
  fb::StateT &addState(const std::string &name, const TensorSpec &spec,
                       const std::vector<fb::SplitT> &splits = {},
                       fb::Role role = fb::Role::Parameter);
  /// A plan starts with the programs "init" and "train".
  fb::ProgramT &addProgram(const std::string &name, fb::ProgramKind kind, int64_t batchSize);
  /// Returns its commands. The slots have these sizes, and lie in the arena.
  Commands &addProcedure(const std::string &name, const std::vector<int64_t> &slots);
  fb::HyperparameterT &addHyperparameter(const std::string &key, double value);
  /// Adds a scalar to the `train` program.
  fb::Span addScalar(const std::string &name);
  /// A launch of a new kernel, with no invocations yet.
  fb::LaunchT launchOf(const std::string &symbol, int64_t grain);
  fb::LaunchT launchOf(fb::MatmulT matmul);

  fb::Span spanOf(const fb::TensorT &tensor) const { return dtc::spanOf(tensor, Mesh::of(plan)); }

  fb::PlanT plan;
};

inline fb::SplitT split(int axis, int dim, int64_t size, int64_t stride = 1) {
  return {.axis = axis, .dim = dim, .size = size, .stride = stride};
}

inline void addInvocation(fb::LaunchT &launch, const std::vector<fb::Span> &buffers,
                          int64_t extent = 0) {
  fb::InvocationT &invocation =
      *launch.invocations.emplace_back(std::make_unique<fb::InvocationT>());
  invocation.extent = extent;
  for (const fb::Span &buffer : buffers)
    invocation.buffers.push_back(toBuffer(buffer));
}

inline fb::CopyT copyOf(const fb::Span &source, const fb::Span &target) {
  return {.source = toBuffer(source), .target = toBuffer(target)};
}

/// Appends a loop, and returns its body.
inline Commands &addRepeat(Commands &commands, int64_t count,
                           std::optional<fb::Span> counter = std::nullopt) {
  fb::RepeatT &repeat = add(commands, fb::RepeatT{});
  repeat.count = count;
  if (counter)
    repeat.counter = std::make_unique<fb::Buffer>(toBuffer(*counter));
  return repeat.body;
}

/// first, first + 1, and so on.
std::vector<double> counting(int64_t count, double first = 1);

} // namespace dtc::test
