// Plays the commands through in their listed order, and notes who last wrote each place.
#include "report/page/dataflow.h"

#include "formats/plan/shard.h"
#include "report/cost/work.h"

#include <algorithm>
#include <array>
#include <map>

namespace dtc {
namespace {

using Kind = Dataflow::Kind;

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
    for (const auto &call : launch->calls) {
      Access &access = accesses.emplace_back();
      int64_t inputs = std::ssize(call->buffers) - launch->outputs;
      for (const fb::Span &span : call->buffers)
        (inputs-- > 0 ? access.reads : access.writes).push_back({span.offset()});
    }
  } else if (const auto *collective = action.AsCollective()) {
    for (const fb::Transfer &transfer : collective->transfers)
      accesses.push_back({{{transfer.source()}}, {{transfer.target()}}});
  } else if (const auto *copy = action.AsCopy()) {
    accesses.push_back({{{copy->source->offset()}}, {{copy->target->offset()}}});
  } else if (const auto *fetch = action.AsFetch()) {
    accesses.push_back({{{fetch->source, true}}, {{fetch->target->offset()}}});
  } else if (const auto *stash = action.AsStash()) {
    accesses.push_back({{{stash->source->offset()}}, {{stash->target, true}}});
  }
  return accesses;
}

void sortUnique(std::vector<int64_t> &numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

class Tracer {
public:
  explicit Tracer(const fb::PlanT &plan) : plan_(plan) {
    const Mesh mesh = Mesh::of(plan);
    for (int64_t i = 0; i < std::ssize(plan.state); ++i) {
      const fb::StateT &state = *plan.state[i];
      const fb::Span span = spanOf(*state.tensor, mesh);
      const bool isWeight = state.role == fb::Role::Parameter || state.role == fb::Role::Copy;
      places_.at(state.offloaded)[span.offset()] = {
          .bytes = span.bytes(), .content = add({.isWeight = isWeight, .state = i})};
    }
    for (const auto &temporary : plan.train->temporaries)
      waiting_.push_back(temporary.get());
    std::ranges::stable_sort(waiting_, std::greater(), &fb::TemporaryT::first);
  }

  Dataflow run() {
    for (const fb::CommandT *command : listCommands(*plan_.train)) {
      if (command->action.AsSignal() || command->action.AsWait())
        continue;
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
    const fb::TemporaryT *temporary = nullptr;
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
      const fb::TemporaryT *temporary = waiting_.back();
      Content content{.value = addValue({temporary, temporary->first, temporary->last})};
      for (int64_t i = 0; now == 0 && i < std::ssize(plan_.train->inputs); ++i)
        if (plan_.train->inputs[i]->offset == temporary->offset) {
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
    return place.temporary ? TensorSpec{.shape = place.temporary->shape}.elements() : 0;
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
  Dataflow flow_;
  std::vector<Content> contents_;
  /// By offset: in the arena, and in offload memory.
  std::array<std::map<int64_t, Place>, 2> places_;
  /// The temporaries still to come, the next one last.
  std::vector<const fb::TemporaryT *> waiting_;
  /// The offsets of the present ones, by their last command.
  std::multimap<int64_t, int64_t> endings_;
};

} // namespace

Dataflow Dataflow::of(const fb::PlanT &plan) { return Tracer(plan).run(); }

} // namespace dtc
