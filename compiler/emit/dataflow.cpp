// Plays the commands through in their listed order, and notes who last wrote each place.
#include "compiler/emit/dataflow.h"

#include "formats/plan/inlined_program.h"
#include "formats/plan/shard.h"

#include <algorithm>
#include <array>
#include <map>

namespace dtc {
namespace {

using Kind = fb::ValueKind;

struct Dataflow {
  /// What a temporary holds from one write to the next.
  struct Value {
    const Temporary *place = nullptr;
    int64_t first = 0, last = 0;
    std::optional<int64_t> maker;
    Kind kind = Kind::Batch;
  };
  struct Command {
    const fb::CommandT *command = nullptr;
    std::vector<int64_t> sources, states, inputs;
  };

  std::vector<Command> commands;
  std::vector<Value> values;
};

struct Address {
  int64_t offset = 0;
  bool isOffloaded = false;
};

/// What one call, transfer or copy touches.
struct Access {
  std::vector<Address> reads, writes;
};

std::vector<Access> accessesOf(const fb::ActionUnion &action) {
  std::vector<Access> accesses;
  if (const auto *launch = action.AsLaunch()) {
    for (const auto &call : launch->invocations) {
      Access &access = accesses.emplace_back();
      int64_t inputs = std::ssize(call->buffers) - launch->outputs;
      for (const fb::Buffer &span : call->buffers)
        (inputs-- > 0 ? access.reads : access.writes).push_back({span.offset()});
    }
  } else if (const auto *collective = action.AsCollective()) {
    for (const fb::Transfer &transfer : collective->transfers)
      accesses.push_back({{{transfer.source().offset()}}, {{transfer.target().offset()}}});
  } else if (const auto *copy = action.AsCopy()) {
    accesses.push_back({{{copy->source.offset()}}, {{copy->target.offset()}}});
  } else if (const auto *fetch = action.AsFetch()) {
    accesses.push_back({{{fetch->source.offset(), true}}, {{fetch->target.offset()}}});
  } else if (const auto *stash = action.AsStash()) {
    accesses.push_back({{{stash->source.offset()}}, {{stash->target.offset(), true}}});
  }
  return accesses;
}

void sortUnique(std::vector<int64_t> &numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

class Tracer {
public:
  Tracer(const fb::PlanT &plan, const fb::ProgramT &program,
         const std::vector<Temporary> &temporaries)
      : plan_(plan), program_(program), inlined_(plan, program) {
    const Mesh mesh = Mesh::of(plan);
    for (int64_t i = 0; i < std::ssize(plan.state); ++i) {
      const fb::StateT &state = *plan.state[i];
      const fb::Span span = spanOf(*state.tensor, mesh);
      const bool isWeight = state.role == fb::Role::Parameter || state.role == fb::Role::Copy;
      places_.at(state.offloaded)[span.offset()] = {
          .bytes = span.bytes(), .content = add({.isWeight = isWeight, .state = i})};
    }
    for (const Temporary &temporary : temporaries)
      waiting_.push_back(&temporary);
    std::ranges::stable_sort(waiting_, std::greater(), &Temporary::first);
  }

  Dataflow run() {
    for (const auto &[command, times, isConditional] : inlined_.list()) {
      advanceTo(std::ssize(flow_.commands));
      Dataflow::Command &node = flow_.commands.emplace_back(Dataflow::Command{command});
      for (const Access &access : accessesOf(command->action))
        play(access);
      for (std::vector<int64_t> *numbers : {&node.sources, &node.states, &node.inputs})
        sortUnique(*numbers);
    }
    findGradients();
    for (const Content &content : contents_)
      if (content.value)
        flow_.values[*content.value].kind = kindOf(content);
    std::erase_if(flow_.values,
                  [](const Dataflow::Value &value) { return value.last < value.first; });
    return std::move(flow_);
  }

private:
  /// The result of one write, or what was there before the step.
  struct Content {
    std::optional<int64_t> maker;
    /// It depends on parameters, and on nothing of the batch.
    bool isWeight = false;
    bool dependsOnBatch = false;
    bool isGradient = false;
    /// What it only moves, or is an elementwise function of.
    std::vector<size_t> likes;
    /// Indices of the plan's states, of the program's inputs and of the values.
    std::optional<int64_t> state, input;
    std::optional<size_t> value;
  };
  struct Place {
    int64_t bytes = 0;
    size_t content = 0;
    const Temporary *temporary = nullptr;
  };

  size_t add(Content content) {
    contents_.push_back(std::move(content));
    return contents_.size() - 1;
  }

  size_t addValue(const Dataflow::Value &value) {
    flow_.values.push_back(value);
    return flow_.values.size() - 1;
  }

  void advanceTo(int64_t now) {
    for (; !endings_.empty() && endings_.begin()->first < now; endings_.erase(endings_.begin()))
      places_[0].erase(endings_.begin()->second);
    for (; !waiting_.empty() && waiting_.back()->first <= now; waiting_.pop_back()) {
      const Temporary *temporary = waiting_.back();
      Content content{.value = addValue({temporary, temporary->first, temporary->last})};
      for (int64_t i = 0; now == 0 && i < std::ssize(program_.inputs); ++i)
        if (program_.inputs[i]->offset == temporary->offset) {
          content.input = i;
          content.dependsOnBatch = true;
        }
      places_[0][temporary->offset] = {temporary->bytes, add(std::move(content)), temporary};
      endings_.emplace(temporary->last, temporary->offset);
    }
  }

  /// Null for a literal.
  Place *find(Address address) {
    auto &places = places_.at(address.isOffloaded);
    auto after = places.upper_bound(address.offset);
    if (after == places.begin())
      return nullptr;
    auto &[offset, place] = *std::prev(after);
    return address.offset - offset < place.bytes ? &place : nullptr;
  }

  static int64_t elementsOf(const Place &place) {
    return place.temporary ? place.temporary->spec.elements() : 0;
  }

  void play(const Access &access) {
    Dataflow::Command &node = flow_.commands.back();
    const int64_t now = std::ssize(flow_.commands) - 1;
    Content made{.maker = now};
    std::vector<Place> read;
    for (Address address : access.reads) {
      const Place *place = find(address);
      if (!place)
        continue;
      read.push_back(*place);
      Content &content = contents_[place->content];
      if (content.maker && content.maker != now)
        node.sources.push_back(*content.maker);
      if (content.state)
        node.states.push_back(*content.state);
      if (content.input)
        node.inputs.push_back(*content.input);
      made.isWeight |= content.isWeight;
      made.dependsOnBatch |= content.dependsOnBatch;
      content.isGradient |=
          node.command->phase == fb::Phase::Update && phaseOf(content) == fb::Phase::Backward;
    }
    made.isWeight &= !made.dependsOnBatch;

    const auto *launch = node.command->action.AsLaunch();
    for (Address address : access.writes) {
      Place *place = find(address);
      if (!place && address.isOffloaded)
        place = &(places_[1][address.offset] = {.bytes = 1});
      if (!place)
        continue;
      Content content = made;
      for (const Place &source : read)
        if (!launch || elementsOf(source) == elementsOf(*place))
          if (!launch || source.temporary == place->temporary ||
              plan_.kernels[launch->kernel]->body.AsGenerated())
            content.likes.push_back(source.content);
      write(*place, std::move(content), now);
    }
  }

  void write(Place &place, Content content, int64_t now) {
    if (place.temporary) {
      const Content &old = contents_[place.content];
      content.value = old.value;
      // Room may be taken some time before its first write.
      if (content.value && !old.maker && !old.input)
        flow_.values[*content.value].maker = now;
      else if (content.value) {
        flow_.values[*content.value].last = now - 1;
        content.value = addValue({place.temporary, now, place.temporary->last, now});
      }
    }
    place.content = add(std::move(content));
  }

  std::optional<fb::Phase> phaseOf(const Content &content) const {
    if (!content.maker)
      return std::nullopt;
    return flow_.commands[*content.maker].command->phase;
  }

  /// What the update takes from the backward pass is a gradient, and so are its terms.
  void findGradients() {
    for (size_t i = contents_.size(); i-- > 0;)
      if (contents_[i].isGradient)
        for (size_t like : contents_[i].likes)
          contents_[like].isGradient |= phaseOf(contents_[like]) == fb::Phase::Backward;
  }

  Kind kindOf(const Content &content) const {
    const std::optional<fb::Phase> phase = phaseOf(content);
    if (!phase)
      return Kind::Batch;
    if (phase == fb::Phase::Update)
      return Kind::Update;
    if (content.isGradient)
      return Kind::Gradient;
    if (content.isWeight)
      return Kind::WorkingWeight;
    if (phase == fb::Phase::Backward)
      return Kind::ActivationGradient;
    return phase == fb::Phase::Forward ? Kind::Activation : Kind::Recomputed;
  }

  const fb::PlanT &plan_;
  const fb::ProgramT &program_;
  InlinedProgram inlined_;
  Dataflow flow_;
  std::vector<Content> contents_;
  /// By offset: in the arena, and in offload memory.
  std::array<std::map<int64_t, Place>, 2> places_;
  /// The temporaries still to come, the next one last.
  std::vector<const Temporary *> waiting_;
  /// The offsets of the present ones, by their last command.
  std::multimap<int64_t, int64_t> endings_;
};

} // namespace

std::unique_ptr<fb::DataflowT> traceDataflow(const fb::PlanT &plan, const fb::ProgramT &program,
                                             const std::vector<Temporary> &temporaries) {
  const Dataflow traced = Tracer(plan, program, temporaries).run();
  auto flow = std::make_unique<fb::DataflowT>();
  flow->offset = plan.arena_bytes;
  std::map<std::pair<std::string, int64_t>, int> types;
  for (const auto &[place, first, last, maker, kind] : traced.values) {
    flow->offset = std::min(flow->offset, place->offset);
    const auto [type, isNew] = types.try_emplace({place->spec.str(), place->bytes}, types.size());
    if (isNew)
      flow->types.push_back(
          std::make_unique<fb::ValueTypeT>(fb::ValueTypeT{.dtype = toPlanType(place->spec.dtype),
                                                          .shape = place->spec.shape,
                                                          .bytes = place->bytes}));
    flow->values.emplace_back(type->second, first, last, maker.value_or(-1), kind);
  }
  for (size_t number = 0; number < traced.commands.size(); ++number) {
    auto add = [&](const std::vector<int64_t> &indices, std::vector<fb::Read> &reads) {
      for (const int64_t index : indices)
        reads.emplace_back(number, index);
    };
    add(traced.commands[number].sources, flow->result_reads);
    add(traced.commands[number].states, flow->state_reads);
    add(traced.commands[number].inputs, flow->input_reads);
  }
  return flow;
}

} // namespace dtc
