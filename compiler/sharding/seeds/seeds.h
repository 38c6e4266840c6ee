// The seeds from which an axis can be put together. propagate/propagation.h says how they are used.
#pragma once

#include "compiler/sharding/propagate/propagation.h"

namespace dtc {

struct Seed {
  /// The ops through which the driver spreads the seed's decisions. With `None` they spread
  /// together with those of a later seed, or not at all.
  enum class Reach : uint8_t { None, Model, Update };

  llvm::StringLiteral name;
  void (*decide)(Propagation &);
  Reach reach;
};

/// Null if there is none of that name.
const Seed *findSeed(llvm::StringRef name);

// inputs.cpp

/// Splits the axis's dimension of the inputs. Of the rows, ranks get whole groups, or if there are
/// too few for that, a part of each. Carried state stays on the rank that has its row.
void splitInputs(Propagation &step);
/// Splits the inputs into runs of consecutive rows, whatever groups they have.
void splitInputsIntoRuns(Propagation &step);

// experts.cpp

/// Splits the ops between the experts' weights and their gradients by expert, and no longer by
/// rows. Where the two kinds of ops meet, the reshards are all-to-alls.
void splitByExpert(Propagation &step);

// layers.cpp

/// Splits the indices that run through weights: hidden units, heads and vocabularies.
void splitLayers(Propagation &step);
/// Splits the norms, dropout and residuals between those layers along the sequence.
void splitSequence(Propagation &step);

// state.cpp

/// Splits state as `dist.pins` say.
void placePinnedState(Propagation &step);
/// Places all the remaining state, as the ZeRO stage says. From stage 1 each rank also updates only
/// its part of a parameter that it keeps whole.
void placeStateByStage(Propagation &step);
/// From stage 2 no rank keeps a whole gradient across micro-batches, even if the update asks for no
/// part of it.
void splitAccumulators(Propagation &step);

// jobs.cpp

/// From stage 1, the ranks put each stack of jobs together in slices of its entries, and only then
/// hand whole entries to their owners. So the gradients that go into it are reduce-scattered, and
/// no rank keeps them whole. At stage 3, results come back in slices too.
void moveJobsInSlices(Propagation &step);
/// Where all ranks need a few entries of a stack that is mostly blank or copies, the owners add
/// theirs into zeros. That moves less than gathering the stack, and does not grow with the ranks.
void sendOnlyNeededEntries(Propagation &step);

} // namespace dtc
