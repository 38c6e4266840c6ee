#include "frontends/torch/torch_model.h"

#include "dialects/graph/origin.h"
#include "frontends/torch/diagnosis.h"
#include "frontends/torch/forward_pass.h"
#include "frontends/torch/input_binding.h"
#include "frontends/torch/state_table.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace dtc::graph;

namespace dtc::torch {
namespace {

/// A state as one forward pass sees it.
struct StateUse {
  Value first;
  std::shared_ptr<MutableTensor> tensor;
};
using StateUses = llvm::MapVector<Operation *, StateUse>;

bool dependsOnParameters(Value value, const StateUses &uses) {
  DenseSet<Value> reached = reachedByGradient(value);
  return llvm::any_of(uses, [&](const auto &use) {
    return cast<StateOp>(use.first).getTrainable() && reached.contains(use.second.first);
  });
}

class TorchModel : public Model {
public:
  TorchModel(const Recipe::Model &keys, MLIRContext &context)
      : context(context), trained(Archive::read(keys.source)), library(context), table(library),
        hasWeightsFile(!keys.weights.empty()) {
    requireSupported(trained, table);
    if (const auto &dropped = trained.program.droppedAssignment; dropped && !trained.isFromHelper)
      throw InputError("{}: {}: this computes a new value for the buffer '{}', and torch.export "
                       "dropped the assignment; export with dtc_torch.export, which keeps it, or "
                       "write the buffer with copy_",
                       trained.path, dropped->place, dropped->buffer);
    if (looksExportedInEvalMode(trained.program))
      warn(trained, "the model was exported in eval mode, so it trains without dropout and with "
                    "fixed batch norm statistics; export model.train() if that is not meant");
    if (!keys.evalSource.empty()) {
      evaluated = Archive::read(keys.evalSource);
    } else if (trained.evaluation) {
      evaluated = Archive{.path = trained.path,
                          .fileBytes = trained.fileBytes,
                          .program = *std::exchange(trained.evaluation, std::nullopt),
                          .tensors = trained.tensors};
    }
  }

  std::vector<Input> inputs() const override {
    std::vector<Input> inputs = inputsOf(trained);
    for (const Input &input : evaluated ? inputsOf(*evaluated) : std::vector<Input>()) {
      auto same = std::ranges::find(inputs, input.name, &Input::name);
      if (same == inputs.end())
        throw InputError("{}: input '{}' is not an input of {}; export both with the same inputs",
                         evaluated->path, input.name, trained.path);
      if (same->example != input.example)
        same->example.reset();
    }
    return inputs;
  }

  std::optional<int64_t> fixedBatch() const override {
    for (const Program::Input &input : trained.program.inputs)
      if (input.kind == Program::Kind::Data)
        if (const TensorMeta &meta = trained.program.graph.tensors.at(input.value);
            !meta.sizes.empty() && meta.sizes.front().isFixed())
          return meta.sizes.front().value;
    return std::nullopt;
  }

  void declareState(ModuleOp module, graph::Builder &) override {
    ProgramOp init = ProgramOp::find(module, ProgramKind::Init);
    states.declare(trained, init, hasWeightsFile);
    if (evaluated)
      states.declareForEvaluation(*evaluated, trained, init);
  }

  Outputs forward(graph::Builder &b, const std::map<std::string, Value> &batches,
                  bool training) override {
    const Archive &archive = training ? trained : archiveForEvaluation();
    const Origin outside(b.getUnknownLoc(), Phase::Forward);
    b.setOrigin(outside);
    ForwardPass::Slots slots;
    for (const auto &[name, batch] :
         bindInputs(b, archive, batches, training ? "data.batch_size" : "eval.batch_size"))
      slots[name].tensor = std::make_shared<MutableTensor>(batch);
    StateUses uses = readState(b, archive, slots);

    ForwardPass pass(b, library, table, archive.path, training,
                     /*keepsMode=*/&archive != &trained);
    pass.run(archive.program.graph, slots);
    b.setOrigin(outside);
    Outputs outputs = collectOutputs(b, archive, slots);
    if (training) {
      writeState(b, slots, uses);
      checkGradients(std::ranges::find(outputs, "loss", &Outputs::value_type::first)->second, pass,
                     uses);
    } else if (const Node *node = findLastingRandomness(trained.program, table);
               node && !evaluated) {
      warn(trained,
           fmt::format("{}: {} draws random numbers in evaluation too; if it should not, "
                       "export with dtc_torch.export, or name an export of model.eval() as "
                       "model.eval_source",
                       node->place(), node->target()));
    }
    return outputs;
  }

private:
  /// What only evaluation lacks does not stand in the way of training.
  const Archive &archiveForEvaluation() const {
    if (evaluated)
      requireSupported(*evaluated, table);
    else if (!trained.obstacleToEvaluation.empty())
      throw InputError("{}: the model cannot be evaluated, because its export in eval mode failed "
                       "with {}; export it with a `loss` that also works after model.eval()",
                       trained.path, trained.obstacleToEvaluation);
    else
      requireSameInBothModes(trained);
    return evaluated ? *evaluated : trained;
  }

  void warn(const Archive &archive, std::string_view message) const {
    emitWarning(UnknownLoc::get(&context)) << fmt::format("{}: {}", archive.path, message);
  }

  StateUses readState(graph::Builder &b, const Archive &archive, ForwardPass::Slots &slots) const {
    StateUses uses;
    for (const Program::Input &input : archive.program.inputs) {
      Slot &slot = slots[input.value];
      StateOp state =
          input.kind == Program::Kind::Data ? nullptr : states.find(archive, input.name);
      if (!state)
        continue;
      StateUse &use = uses[state];
      if (!use.tensor) {
        use.first = ReadOp::create(b, state.getType(), state.getSymName());
        use.tensor = std::make_shared<MutableTensor>(use.first);
      }
      slot.tensor = use.tensor;
      // A frozen name for a trained tensor follows its values, but passes no gradient on.
      if (state.getTrainable() && !archive.tensors.at(input.name).requiresGrad) {
        auto detach = [&b](Value value) -> Value {
          return map(Function::Detach, {Tensor(b, value)});
        };
        slot.tensor = std::make_shared<MutableTensor>(detach(use.first), use.tensor, detach);
      }
    }
    return uses;
  }

  /// Null unless the output is a tensor with elements.
  static Value tensorOf(const Program::Output &output, const ForwardPass::Slots &slots) {
    const auto *reference = output.value.as<Argument::Reference>();
    auto slot = reference ? slots.find(reference->name) : slots.end();
    return slot != slots.end() && slot->second.tensor ? slot->second.tensor->read() : Value();
  }

  static Outputs collectOutputs(graph::Builder &b, const Archive &archive,
                                const ForwardPass::Slots &slots) {
    llvm::MapVector<StringRef, Value> values;
    for (const Program::Output &output : archive.program.outputs)
      if (Value value = tensorOf(output, slots))
        values.insert({output.name, value});
    Tensor loss(b, values.lookup("loss"));
    if (!loss.value() || !loss.isFloat() || product(loss.shape()) != 1)
      throw InputError(
          "{}: the model returns {}, but must return a float scalar, or a dict with "
          "one under 'loss'; wrap it in a module that computes the loss, or pass it "
          "labels",
          archive.path,
          loss.value() ? loss.str()
          : values.empty()
              ? "no tensor"
              : fmt::format("'{}'", llvm::join(llvm::make_first_range(values), "', '")));
    values["loss"] = reshape(loss, {});
    Outputs outputs;
    for (auto [name, value] : values)
      outputs.emplace_back(name.str(), value);
    return outputs;
  }

  void writeState(graph::Builder &b, const ForwardPass::Slots &slots, StateUses &uses) const {
    for (const Program::Output &write : trained.program.writes) {
      StateOp state = states.find(trained, write.name);
      if (Value value = tensorOf(write, slots);
          state && value && value.getType() == state.getType())
        uses[state].tensor->write({b, value});
    }
    for (auto &[op, use] : uses) {
      auto state = cast<StateOp>(op);
      bool isWritten = use.tensor->read() != use.first;
      if (isWritten || state.getTrainable())
        states.requireOwnMemory(trained, state);
      if (!isWritten)
        continue;
      if (state.getTrainable())
        throw InputError("{}: forward changes the parameter '{}' in place, but only the optimizer "
                         "may; make it a buffer, or set requires_grad to False",
                         trained.path, state.getSymName().str());
      // What changes must be saved, though PyTorch's state dict leaves it out.
      if (state.getRole() == Role::Constant)
        state.setRole(Role::Buffer);
      WriteOp::create(b, state.getSymName(), use.tensor->read());
    }
  }

  void checkGradients(Value loss, const ForwardPass &pass, const StateUses &uses) const {
    if (!dependsOnParameters(loss, uses))
      throw InputError("{}: no gradient leads from the loss to a parameter with requires_grad; {}",
                       trained.path, guessWhereGradientsEnd(trained.program));
    if (trained.isFromHelper)
      return;
    for (auto [operand, node] : pass.functionOperands())
      if (dependsOnParameters(operand, uses))
        throw InputError("{}: {}: {} comes from a custom autograd.Function, a backward hook or "
                         "checkpoint(use_reentrant=True), whose backward pass torch.export loses; "
                         "export with dtc_torch.export, which checks whether the gradients survive",
                         trained.path, node->place(), node->target());
  }

  MLIRContext &context;
  Archive trained;
  std::optional<Archive> evaluated;
  lang::Library library;
  OperatorTable table;
  StateTable states;
  bool hasWeightsFile;
};

} // namespace

std::unique_ptr<Model> importModel(const Recipe::Model &keys, MLIRContext &context) {
  return std::make_unique<TorchModel>(keys, context);
}

} // namespace dtc::torch
