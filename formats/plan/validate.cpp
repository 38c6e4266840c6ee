#include "formats/plan/validate.h"

#include "formats/plan/check_commands.h"
#include "formats/plan/output_names.h"
#include "formats/plan/programs.h"
#include "formats/plan/ranges.h"

#include <unordered_set>

namespace dtc {
namespace {

class Validator : CommandChecker {
public:
  Validator(const fb::PlanT &plan, const std::string &path)
      : CommandChecker(plan, path), mesh_(Mesh::of(plan)) {}

  void run() {
    place_ = "header";
    require(plan_.target && findProgram(plan_, fb::ProgramKind::Init) &&
                findProgram(plan_, fb::ProgramKind::Train),
            "it lacks its target or a program");
    require(plan_.target->kind <= fb::TargetKind::MAX, "its target is unknown to this runtime");
    require(plan_.arena_bytes >= 0, "the arena has a negative size");
    require(plan_.offloaded_bytes >= 0, "offload memory has a negative size");
    count(plan_.arena_bytes);
    count(plan_.offloaded_bytes);
    require(mesh_.isValid(), "the mesh has no ranks or too many");
    for (const fb::Span *span : {plan_.workspace.get(), plan_.staging.get()})
      if (span) {
        checkSpan(span->offset(), span->bytes());
        require(span->offset() % 256 == 0, "the workspace or the staging buffer is not aligned");
      }

    for (const auto &state : plan_.state)
      checkState(*state);
    for (const auto &state : plan_.state)
      require(state->role != fb::Role::Copy || stateNames_.contains(state->master),
              "the master of '{}' does not exist", state->tensor->name);
    place_ = "literals";
    for (const auto &literal : plan_.literals)
      checkSpan(literal->offset, std::ssize(literal->data));
    checkKernelsAndProcedures();
    for (const auto &program : plan_.programs)
      checkProgram(*program);
  }

private:
  void count(int64_t amount) { countForReports(static_cast<double>(amount)); }

  void checkSpan(int64_t offset, int64_t bytes, bool isOffloaded = false) {
    const int64_t room = isOffloaded ? plan_.offloaded_bytes : plan_.arena_bytes;
    require(staysInside(offset, bytes, 0, 1, room) && (bytes > 0 || !isOffloaded),
            "{} bytes at offset {} lie outside the {} of {} bytes", bytes, offset,
            isOffloaded ? "offload memory" : "arena", room);
    count(bytes);
  }

  void checkTensor(const fb::TensorT &tensor, bool isOffloaded = false) {
    place_ = fmt::format("tensor '{}'", tensor.name);
    require(hasValidLayout(tensor, mesh_), "its type, shape and splits do not fit together");
    count(specOf(tensor).elements());
    checkSpan(tensor.offset, spanOf(tensor, mesh_).bytes(), isOffloaded);
  }

  void checkState(const fb::StateT &state) {
    require(state.tensor != nullptr, "some state has no tensor");
    const fb::TensorT &tensor = *state.tensor;
    checkTensor(tensor, state.offloaded);
    require(state.role <= fb::Role::MAX, "its role is unknown");
    require(stateNames_.insert(tensor.name).second, "its name is used twice");
    for (const std::string &alias : state.aliases)
      require(stateNames_.insert(alias).second, "its alias '{}' is used twice", alias);

    int64_t uncovered = specOf(tensor).elements();
    for (const auto &piece : state.pieces) {
      const size_t rank = tensor.shape.size();
      require(piece->start.size() == rank && piece->shape.size() == rank,
              "a piece has another number of dimensions");
      for (size_t i = 0; i < rank; ++i)
        require(piece->start[i] >= 0 && piece->shape[i] >= 0 &&
                    piece->shape[i] <= tensor.shape[i] - piece->start[i],
                "a piece lies outside it");
      require(piece->file_offset >= 0 && piece->file_bytes >= 0 &&
                  multiply(reach(piece->shape, piece->strides), elementBytes(piece->dtype)) <=
                      piece->file_bytes - piece->file_offset,
              "a piece lies outside {}", piece->path);
      uncovered -= TensorSpec{.shape = piece->shape}.elements();
      require(uncovered >= 0, "its pieces overlap");
    }
    require(state.pieces.empty() || uncovered == 0, "its pieces do not cover it");
  }

  void checkProgram(const fb::ProgramT &program) {
    place_ = program.name;
    require(programNames_.insert(program.name).second, "two programs have this name");
    require(program.kind <= fb::ProgramKind::MAX, "its kind is unknown to this runtime");
    require(program.kind == fb::ProgramKind::Init || program.batch_size > 0, "its batch is empty");
    require(program.batch_size >= 0 && program.micro_batches > 0, "it has no micro-batch");
    for (const auto &scalar : program.scalars)
      checkSpan(scalar->offset, sizeof(int64_t));
    for (const auto &check : program.checks)
      checkSpan(check->offset, sizeof(int64_t));
    for (const auto &input : program.inputs) {
      checkTensor(*input);
      require(!input->shape.empty() && input->shape[0] >= program.batch_size &&
                  input->shape[0] - program.batch_size < program.micro_batches,
              "its first dimension is not the batch of {}", program.batch_size);
    }
    for (const auto &output : program.outputs) {
      checkTensor(*output);
      require(output->splits.empty(), "an output is split");
      if (program.kind == fb::ProgramKind::Evaluate && output->name.starts_with(kRowsPrefix))
        require(specOf(*output).elements() > 0 && !output->shape.empty() &&
                    output->shape[0] == program.batch_size,
                "its first dimension is not the batch of {}", program.batch_size);
      else
        require(specOf(*output).elements() == 1, "an output is not a scalar");
    }
    const int64_t commands = checkCommandsOf(program);
    if (program.dataflow)
      checkDataflow(*program.dataflow, program, commands);
  }

  void checkDataflow(const fb::DataflowT &flow, const fb::ProgramT &program, int64_t commands) {
    place_ = program.name + ", dataflow";
    checkSpan(flow.offset, 0);
    for (const auto &type : flow.types) {
      elementBytes(type->dtype);
      require(TensorSpec{toDType(type->dtype), type->shape}.isValid(),
              "a value's shape is negative or too large");
      checkSpan(0, type->bytes);
    }
    auto isBelow = [](int64_t index, int64_t end) { return index >= 0 && index < end; };
    for (const fb::Value &value : flow.values)
      require(isBelow(value.type(), std::ssize(flow.types)) && isBelow(value.last(), commands) &&
                  isBelow(value.first(), value.last() + int64_t{1}) &&
                  (value.producer() == -1 || isBelow(value.producer(), commands)) &&
                  value.kind() <= fb::ValueKind::MAX,
              "a value names a type, a command or a kind that does not exist");
    auto checkReads = [&](const std::vector<fb::Read> &reads, int64_t end) {
      for (const fb::Read &read : reads)
        require(isBelow(read.command(), commands) && isBelow(read.index(), end),
                "a command reads what does not exist");
    };
    checkReads(flow.result_reads, commands);
    checkReads(flow.state_reads, std::ssize(plan_.state));
    checkReads(flow.input_reads, std::ssize(program.inputs));
  }

  Mesh mesh_;
  std::unordered_set<std::string_view> stateNames_, programNames_;
};

} // namespace

void validatePlan(const fb::PlanT &plan, const std::string &path) { Validator(plan, path).run(); }

} // namespace dtc
