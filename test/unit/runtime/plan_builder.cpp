#include "test/unit/runtime/plan_builder.h"

#include "support/file.h"

#include <numeric>

namespace dtc::test {

PlanBuilder::PlanBuilder(const std::vector<int64_t> &mesh) {
  for (int64_t size : mesh)
    plan.mesh.push_back(std::make_unique<fb::MeshAxisT>(
        fb::MeshAxisT{{}, plan.mesh.empty() ? "data" : "tensor", size}));
  plan.target = std::make_unique<fb::TargetT>(fb::TargetT{{}, fb::TargetKind::Cpu, "x86-64"});
  const InputFile code(DTC_SAMPLE_KERNELS);
  plan.target->code.resize(code.size());
  code.read(0, code.size(), plan.target->code.data());
  addProgram("init", fb::ProgramKind::Init, 0);
  addProgram("train", fb::ProgramKind::Train, 1);
}

fb::ProgramT &PlanBuilder::addProgram(const std::string &name, fb::ProgramKind kind,
                                      int64_t batchSize) {
  fb::ProgramT &program = *plan.programs.emplace_back(std::make_unique<fb::ProgramT>());
  program.name = name;
  program.kind = kind;
  program.batch_size = batchSize;
  return program;
}

Commands &PlanBuilder::addProcedure(const std::string &name, const std::vector<int64_t> &slots) {
  fb::ProcedureT &procedure = *plan.procedures.emplace_back(std::make_unique<fb::ProcedureT>());
  procedure.name = name;
  for (const int64_t bytes : slots)
    procedure.slots.emplace_back(bytes, /*offloaded=*/false);
  return procedure.commands;
}

fb::Span PlanBuilder::allocate(int64_t bytes) {
  const fb::Span span(plan.arena_bytes, bytes);
  plan.arena_bytes += (bytes + 7) / 8 * 8;
  return span;
}

fb::TensorT &PlanBuilder::addTensor(std::vector<std::unique_ptr<fb::TensorT>> &list,
                                    const std::string &name, const TensorSpec &spec,
                                    const std::vector<fb::SplitT> &splits) {
  fb::TensorT &tensor = *list.emplace_back(std::make_unique<fb::TensorT>());
  tensor.name = name;
  tensor.dtype = toPlanType(spec.dtype);
  tensor.shape = spec.shape;
  for (const fb::SplitT &each : splits)
    tensor.splits.push_back(std::make_unique<fb::SplitT>(each));
  tensor.offset = allocate(spanOf(tensor).bytes()).offset();
  return tensor;
}

fb::StateT &PlanBuilder::addState(const std::string &name, const TensorSpec &spec,
                                  const std::vector<fb::SplitT> &splits, fb::Role role) {
  std::vector<std::unique_ptr<fb::TensorT>> tensor;
  addTensor(tensor, name, spec, splits);
  fb::StateT &state = *plan.state.emplace_back(std::make_unique<fb::StateT>());
  state.tensor = std::move(tensor.front());
  state.role = role;
  state.trainable = role == fb::Role::Parameter;
  return state;
}

fb::HyperparameterT &PlanBuilder::addHyperparameter(const std::string &key, double value) {
  auto &added = *plan.hyperparameters.emplace_back(std::make_unique<fb::HyperparameterT>());
  added.key = key;
  added.value = value;
  return added;
}

fb::Span PlanBuilder::addScalar(const std::string &name) {
  const fb::Span span = allocate(sizeof(int64_t));
  trainOf(plan).scalars.push_back(
      std::make_unique<fb::ScalarT>(fb::ScalarT{{}, name, span.offset()}));
  return span;
}

namespace {

template <typename Body>
fb::LaunchT addKernel(fb::PlanT &plan, const std::string &name, Body body) {
  fb::KernelT &kernel = *plan.kernels.emplace_back(std::make_unique<fb::KernelT>());
  kernel.name = name;
  kernel.body.Set(std::move(body));
  fb::LaunchT launch;
  launch.kernel = static_cast<int>(plan.kernels.size()) - 1;
  return launch;
}

} // namespace

fb::LaunchT PlanBuilder::launchOf(const std::string &symbol, int64_t grain) {
  return addKernel(plan, symbol, fb::GeneratedT{{}, symbol, grain});
}

fb::LaunchT PlanBuilder::launchOf(fb::MatmulT matmul) {
  return addKernel(plan, "matmul", std::move(matmul));
}

std::vector<double> counting(int64_t count, double first) {
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

} // namespace dtc::test
