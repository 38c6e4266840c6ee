#include "formats/plan/validate.h"

#include "formats/plan/checker.h"
#include "formats/plan/output_names.h"

#include <algorithm>
#include <limits>
#include <set>

namespace dtc {
namespace {

class Validator : PlanChecker {
public:
  Validator(const fb::PlanT &plan, const std::string &path)
      : PlanChecker(plan, path), mesh_(Mesh::of(plan)) {}

  void run() {
    place_ = "header";
    require(plan_.target && plan_.init && plan_.train, "it lacks its target or a program");
    require(plan_.arena_bytes >= 0, "the arena has a negative size");
    require(plan_.offloaded_bytes >= 0, "offload memory has a negative size");
    tally(plan_.arena_bytes);
    tally(plan_.offloaded_bytes);
    require(mesh_.isValid(), "the mesh has no ranks or too many");
    for (const fb::Span *span : {plan_.workspace.get(), plan_.landing.get()})
      if (span) {
        checkSpan(span->offset(), span->bytes());
        require(span->offset() % 256 == 0, "the workspace or the landing is not aligned");
      }

    for (const auto &state : plan_.state)
      checkState(*state);
    place_ = "literals";
    for (const auto &literal : plan_.literals)
      checkSpan(literal->offset, std::ssize(literal->data));
    for (const auto &kernel : plan_.kernels) {
      bufferBytes_.push_back(checkKernel(plan_, path_, *kernel));
      if (const auto *generated = kernel->body.AsGenerated())
        require(std::ranges::all_of(generated->touched, [](int64_t bytes) { return bytes >= 0; }),
                "the kernel '{}' touches a negative number of bytes", kernel->name);
    }
    checkProgram("init", *plan_.init);
    checkProgram("train", *plan_.train);
    if (plan_.evaluate)
      checkProgram("evaluate", *plan_.evaluate);
  }

private:
  int64_t axisSize(int axis) const {
    require(axis >= 0 && axis < std::ssize(plan_.mesh), "mesh axis {} does not exist", axis);
    return plan_.mesh[axis]->size;
  }

  /// Reports add up sizes and counts, over all iterations. This keeps each such sum in range.
  void tally(int64_t amount) const {
    constexpr double kMost = 0x1p61;
    total_ += iterations_ * (static_cast<double>(amount) + 1);
    require(total_ < kMost, "its sizes and repetitions are too large");
  }

  void checkSpan(int64_t offset, int64_t bytes) const {
    require(offset >= 0 && bytes >= 0 && bytes <= plan_.arena_bytes - offset,
            "{} bytes at offset {} lie outside the arena of {} bytes", bytes, offset,
            plan_.arena_bytes);
    tally(bytes);
  }

  void checkOffloadedSpan(int64_t offset, int64_t bytes) const {
    require(offset >= 0 && bytes > 0 && bytes <= plan_.offloaded_bytes - offset,
            "{} bytes at offset {} lie outside the offload memory of {} bytes", bytes, offset,
            plan_.offloaded_bytes);
    tally(bytes);
  }

  void checkOffloadCopy(const fb::Span *inArena, int64_t offset) const {
    require(inArena != nullptr, "a copy to or from offload memory lacks its buffer");
    checkSpan(inArena->offset(), inArena->bytes());
    checkOffloadedSpan(offset, inArena->bytes());
  }

  void checkTensor(const fb::TensorT &tensor, bool isOffloaded = false) {
    place_ = fmt::format("tensor '{}'", tensor.name);
    require(hasValidLayout(tensor, mesh_), "its type, shape and splits do not fit together");
    tally(specOf(tensor).elements());
    if (isOffloaded)
      checkOffloadedSpan(tensor.offset, spanOf(tensor, mesh_).bytes());
    else
      checkSpan(tensor.offset, spanOf(tensor, mesh_).bytes());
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

  void checkLaunch(const fb::LaunchT &launch) const {
    require(launch.kernel >= 0 && launch.kernel < std::ssize(plan_.kernels),
            "kernel {} does not exist", launch.kernel);
    const std::vector<int64_t> &needed = bufferBytes_[launch.kernel];
    for (const auto &call : launch.calls) {
      require(call->extent >= 0, "a call has a negative extent");
      require(launch.outputs >= 0 && launch.outputs <= std::ssize(call->buffers),
              "a call has fewer buffers than outputs");
      for (const fb::Span &span : call->buffers) {
        checkSpan(span.offset(), span.bytes());
        require(!isCuda() || span.offset() % 16 == 0, "a buffer is not aligned");
      }
      require(needed.empty() || call->buffers.size() == needed.size(),
              "a call has {} buffers, not {}", call->buffers.size(), needed.size());
      for (size_t i = 0; i < needed.size(); ++i)
        require(call->buffers[i].bytes() >= needed[i], "buffer {} has {} bytes, but needs {}", i,
                call->buffers[i].bytes(), needed[i]);
    }
  }

  void checkCollective(const fb::CollectiveT &collective) const {
    using Kind = fb::CollectiveKind;
    const Kind kind = collective.kind;
    require(kind <= Kind::MAX && collective.reduction <= fb::Reduction::MAX,
            "its collective is unknown to this runtime");
    const int64_t ranks = axisSize(collective.axis);
    for (const fb::Transfer &transfer : collective.transfers) {
      const int64_t part = multiply(transfer.count(), elementBytes(collective.dtype));
      const int64_t sourceBytes =
          multiply(part, kind == Kind::ReduceScatter || kind == Kind::AllToAll ? ranks : 1);
      const int64_t targetBytes =
          multiply(part, kind == Kind::AllGather || kind == Kind::AllToAll ? ranks : 1);
      checkSpan(transfer.source(), sourceBytes);
      checkSpan(transfer.target(), targetBytes);
      require(transfer.source() + sourceBytes <= transfer.target() ||
                  transfer.target() + targetBytes <= transfer.source() ||
                  (kind == Kind::AllReduce && transfer.source() == transfer.target()),
              "a transfer's source and target overlap");
    }
  }

  void checkEvent(int event) const {
    constexpr int kMaxEvents = 1 << 24;
    require(event >= 0 && event < kMaxEvents, "event {} is out of range", event);
  }

  void checkCommands(const std::string &owner,
                     const std::vector<std::unique_ptr<fb::CommandT>> &commands) {
    for (size_t i = 0; i < commands.size(); ++i) {
      const std::string place = place_ = fmt::format("{}, command {}", owner, i);
      const fb::ActionUnion &action = commands[i]->action;
      require(commands[i]->stream <= fb::Stream::MAX && commands[i]->phase <= fb::Phase::MAX,
              "its stream or phase is unknown");
      tally(0);
      if (const auto *launch = action.AsLaunch()) {
        checkLaunch(*launch);
      } else if (const auto *copy = action.AsCopy()) {
        require(copy->source && copy->target && copy->source->bytes() == copy->target->bytes(),
                "the two sides of a copy differ in size");
        checkSpan(copy->source->offset(), copy->source->bytes());
        checkSpan(copy->target->offset(), copy->target->bytes());
      } else if (const auto *fetch = action.AsFetch()) {
        checkOffloadCopy(fetch->target.get(), fetch->source);
      } else if (const auto *stash = action.AsStash()) {
        checkOffloadCopy(stash->source.get(), stash->target);
      } else if (const auto *collective = action.AsCollective()) {
        checkCollective(*collective);
      } else if (const auto *signal = action.AsSignal()) {
        checkEvent(signal->event);
      } else if (const auto *wait = action.AsWait()) {
        checkEvent(wait->event);
      } else if (const auto *repeat = action.AsRepeat()) {
        require(repeat->count >= 0, "it repeats a negative number of times");
        checkSpan(repeat->counter, sizeof(int64_t));
        if (repeat->limit)
          checkSpan(*repeat->limit, sizeof(int64_t));
        const double outside = iterations_;
        iterations_ *= static_cast<double>(repeat->count);
        tally(0);
        checkCommands(place, repeat->body);
        iterations_ = outside;
      } else if (const auto *branch = action.AsIf()) {
        checkSpan(branch->predicate, 1);
        checkCommands(place, branch->body);
      } else {
        require(false, "its kind is unknown to this runtime");
      }
    }
  }

  void checkProgram(const std::string &name, const fb::ProgramT &program) {
    for (const auto &input : program.inputs) {
      checkTensor(*input);
      require(!input->shape.empty() && input->shape[0] >= program.batch_size &&
                  input->shape[0] - program.batch_size < program.micro_batches,
              "its first dimension is not the batch of {}", program.batch_size);
    }
    for (const auto &output : program.outputs) {
      checkTensor(*output);
      require(output->splits.empty(), "an output is split");
      if (name == "evaluate" && output->name.starts_with(kRowsPrefix))
        require(specOf(*output).elements() > 0 && !output->shape.empty() &&
                    output->shape[0] == program.batch_size,
                "its first dimension is not the batch of {}", program.batch_size);
      else if (name == "evaluate")
        require(output->shape.empty() || (output->shape.size() == 2 && output->shape[1] == 2),
                "an output of evaluation is no scalar and not a list of quotients");
      else
        require(specOf(*output).elements() == 1, "an output of training is not a scalar");
    }
    place_ = name;
    require(name == "init" || program.batch_size > 0, "its batch is empty");
    require(program.micro_batches > 0, "it has no micro-batch");
    for (const auto &scalar : program.scalars)
      checkSpan(scalar->offset, sizeof(int64_t));
    for (const auto &check : program.checks)
      checkSpan(check->offset, sizeof(int64_t));
    for (const auto &temporary : program.temporaries) {
      checkSpan(temporary->offset, temporary->bytes);
      elementBytes(temporary->dtype);
      require(TensorSpec{toDType(temporary->dtype), temporary->shape}.isValid(),
              "a temporary's shape is negative or too large");
      require(0 <= temporary->first && temporary->first <= temporary->last,
              "a temporary ends before it begins");
    }
    checkCommands(name, program.commands);
  }

  Mesh mesh_;
  /// How often the command at hand runs in a step.
  double iterations_ = 1;
  mutable double total_ = 0;
  std::set<std::string> stateNames_;
  /// For each kernel, the least size of each buffer; empty where only generated code knows.
  std::vector<std::vector<int64_t>> bufferBytes_;
};

} // namespace

void validatePlan(const fb::PlanT &plan, const std::string &path) { Validator(plan, path).run(); }

} // namespace dtc
