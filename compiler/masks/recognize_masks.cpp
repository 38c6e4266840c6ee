// Takes an attention mask apart into the conditions that it is made of. A decoder of transformers
// with a window of 4, on a padded batch, computes
//
//     mask[b, h, i, j] = (j <= i) & (j > i - 4) & padding[b, j]
//
// The first two conditions become the band `left 3 right 0`. What is left is the mask, which no
// longer depends on the query, so that nothing of the size of the scores is ever made.
#include "compiler/masks/comparison.h"
#include "compiler/masks/passes.h"
#include "dialects/graph/attention.h"
#include "dialects/graph/functions.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_RECOGNIZEMASKS
#include "compiler/masks/passes.h.inc"

namespace {

using namespace graph;
using enum Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Adding this to a score leaves nothing of the score. Models use the lowest float so.
constexpr double kAbsorbing = -1e30;
/// Bounds the work on an expression whose shared parts would be visited again and again.
constexpr int kMostSteps = 500;

/// A boolean tensor, and the value that it has where attention is allowed.
struct Condition {
  Broadcasted test;
  bool wanted;
};

/// A tensor that holds one of two numbers, as `(1 - allowed) * -inf` does.
struct Choice {
  Broadcasted test;
  Number ifTrue, ifFalse;
};

class MaskReader {
public:
  MaskReader(AttentionOp op, AffineAnalysis &affine)
      : op(op), x(Attention::of(op)), rank(typeOf(x.mask).getRank()), affine(affine),
        comparisons(affine, rank) {}

  void rewrite() {
    const Broadcasted mask = Broadcasted::of(x.mask);
    const std::optional<Choice> soft = asSoftMask(mask);
    if (soft)
      require({soft->test, soft->ifTrue.real == 0});
    else if (typeOf(x.mask).getElementType().isInteger(1))
      require({mask, true});
    else
      add(mask);
    settlePositions();
    // A query that a soft mask hides everything from still attends, evenly.
    if (hasFoundAny && (!soft || (others.empty() && seesItself())))
      rebuild();
  }

private:
  //===--- Reading ---===//

  void require(const Condition &condition) {
    const auto &[test, wanted] = condition;
    if (++steps > kMostSteps)
      return others.push_back(condition);
    if (affine.constantOf(test.value) == wanted) {
      hasFoundAny = true;
    } else if (mapOf(test.value, wanted ? And : Or)) {
      require({test.operand(0), wanted});
      require({test.operand(1), wanted});
    } else if (mapOf(test.value, Not)) {
      require({test.operand(0), !wanted});
    } else if (std::optional<unsigned> taken = onlyBranch(test, wanted ? 0 : 1)) {
      require({test.operand(0), *taken == 1});
      require({test.operand(*taken), wanted});
    } else if (std::optional<Choice> choice = asChoice(test);
               choice && choice->test != test && choice->ifTrue != choice->ifFalse) {
      require({choice->test, (choice->ifTrue.integer != 0) == wanted});
    } else if (!readComparison(condition)) {
      others.push_back(condition);
    }
  }

  bool readComparison(const Condition &condition) {
    if (auto bound = comparisons.asBand(condition.test, condition.wanted)) {
      if (bound->positions)
        positional.emplace_back(*bound, condition);
      else
        x.band = x.band.intersectedWith(bound->band);
    } else if (segments) {
      return false;
    } else {
      segments = comparisons.asSegments(condition.test, condition.wanted);
      if (!segments)
        return false;
    }
    return hasFoundAny = true;
  }

  /// For a term of a mask of floats.
  void add(const Broadcasted &term) {
    if (++steps > kMostSteps)
      return biases.push_back(term);
    if (numberOf(term) == Number()) {
      hasFoundAny = true;
    } else if (std::optional<unsigned> taken = onlyBranch(term, -kInfinity)) {
      require({term.operand(0), *taken == 1});
      add(term.operand(*taken));
    } else if (std::optional<Choice> choice = asChoice(term);
               choice && hides(*choice, -kInfinity)) {
      require({choice->test, choice->ifTrue.real == 0});
    } else if (mapOf(term.value, Add)) {
      add(term.operand(0));
      add(term.operand(1));
    } else {
      biases.push_back(term);
    }
  }

  static bool hides(const Choice &choice, double most) {
    const auto [low, high] = std::minmax(choice.ifTrue.real, choice.ifFalse.real);
    return high == 0 && low <= most;
  }

  /// A mask of 0 and a huge finite number.
  std::optional<Choice> asSoftMask(const Broadcasted &mask) {
    std::optional<Choice> choice = asChoice(mask);
    return choice && hides(*choice, kAbsorbing) && !hides(*choice, -kInfinity) ? choice
                                                                               : std::nullopt;
  }

  /// Of a select that has `excluded` for one operand, the number of the other.
  std::optional<unsigned> onlyBranch(const Broadcasted &y, double excluded) {
    if (mapOf(y.value, Select))
      for (const unsigned branch : {1, 2})
        if (numberOf(y.operand(3 - branch)) == Number::of(excluded, elementTypeOf(y)))
          return branch;
    return std::nullopt;
  }

  static Type elementTypeOf(const Broadcasted &y) { return typeOf(y.value).getElementType(); }

  static Number applied(MapOp map, ArrayRef<Number> operands) {
    return apply(map.getFunction(), operands, typeOf(map.getOperands().back()).getElementType(),
                 map.getType().getElementType());
  }

  /// The number that fills `y`, if one does.
  static std::optional<Number> numberOf(const Broadcasted &y) {
    MapOp cast = mapOf(y.value, Cast);
    std::optional<Number> number = cast ? numberOf(y.operand(0)) : matchSplat(y.value);
    return cast && number ? applied(cast, {*number}) : number;
  }

  std::optional<Choice> asChoice(const Broadcasted &y) {
    auto map = y.value.getDefiningOp<MapOp>();
    if (map && map.getFunction() == Select) {
      std::optional<Number> ifTrue = numberOf(y.operand(1)), ifFalse = numberOf(y.operand(2));
      if (ifTrue && ifFalse)
        return Choice{y.operand(0), *ifTrue, *ifFalse};
    }
    if (std::optional<Choice> choice = map ? mapChoice(y, map) : std::nullopt)
      return choice;
    if (elementTypeOf(y).isInteger(1))
      return Choice{y, Number::ofInteger(1), Number::ofInteger(0)};
    return std::nullopt;
  }

  /// A function of one choice, and otherwise of numbers, is a choice.
  std::optional<Choice> mapChoice(const Broadcasted &y, MapOp map) {
    std::optional<Choice> choice;
    SmallVector<Number> ifTrue, ifFalse;
    for (unsigned i = 0; i < map.getNumOperands(); ++i) {
      std::optional<Number> number = numberOf(y.operand(i));
      std::optional<Choice> own =
          number || ++steps > kMostSteps ? std::nullopt : asChoice(y.operand(i));
      if (!number && (!own || (choice && choice->test != own->test)))
        return std::nullopt;
      choice = own ? own : choice;
      ifTrue.push_back(number ? *number : own->ifTrue);
      ifFalse.push_back(number ? *number : own->ifFalse);
    }
    if (!choice)
      return std::nullopt;
    return Choice{choice->test, applied(map, ifTrue), applied(map, ifFalse)};
  }

  //===--- Rewriting ---===//

  /// The op has one band, over either the indices or one pair of positions.
  void settlePositions() {
    for (const auto &[bound, condition] : positional) {
      const Labels &own = *bound.positions;
      const bool isLikeIndices = segments && comparisons.countWithin(own, *segments);
      if (!isLikeIndices && !positions && x.band.isWhole())
        positions = own;
      if (positions ? positions->ofQuery == own.ofQuery && positions->ofKey == own.ofKey
                    : isLikeIndices)
        x.band = x.band.intersectedWith(bound.band);
      else
        others.push_back(condition);
    }
    if (!positions)
      x.band = x.band.within(x.queries(), x.keys());
  }

  bool seesItself() {
    return x.queries() <= x.keys() && x.band.contains(0, 0) &&
           (!positions || comparisons.isOneSequence(*positions)) &&
           (!segments || comparisons.isOneSequence(*segments));
  }

  void rebuild() {
    Builder b(originOf(op), op);
    Tensor allowed, bias;
    for (const auto &[test, wanted] : others) {
      Tensor own = wanted ? test.compact(b, rank) : map(Not, {test.compact(b, rank)});
      allowed = allowed.value() ? map(And, {allowed, own}) : own;
    }
    for (const Broadcasted &term : biases)
      bias = bias.value() ? bias + term.compact(b, rank) : term.compact(b, rank);
    if (allowed.value() && bias.value())
      bias = select(allowed, bias, constant(b, -kInfinity, bias.elementType()));
    Tensor mask = bias.value() ? bias : allowed;
    x.mask = mask.value() ? broadcastTo(mask, shapeOf(x.mask)).value() : nullptr;

    auto vectorsOf = [&](const std::optional<Labels> &labels) -> SmallVector<Value, 2> {
      auto vector = [&](const Broadcasted &own, int64_t length) -> Value {
        Tensor wide = convert(own.compact(b, rank), b.getI64Type());
        return broadcastTo(reshape(wide, join({wide.shape().drop_back(2), {length}})),
                           join({x.batch(), {length}}));
      };
      if (!labels)
        return {};
      return {vector(labels->ofQuery, x.queries()), vector(labels->ofKey, x.keys())};
    };
    x.positions = vectorsOf(positions);
    x.segments = vectorsOf(segments);
    x.setMaskOf(op);
  }

  AttentionOp op;
  Attention x;
  int64_t rank;
  AffineAnalysis &affine;
  ComparisonReader comparisons;
  int steps = 0;

  bool hasFoundAny = false;
  std::optional<Labels> positions, segments;
  SmallVector<std::pair<ComparisonReader::Bound, Condition>, 2> positional;
  /// What stays in the mask.
  SmallVector<Condition, 2> others;
  SmallVector<Broadcasted, 2> biases;
};

struct RecognizeMasks : impl::RecognizeMasksBase<RecognizeMasks> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      AffineAnalysis affine;
      bool hasMasks = false;
      for (AttentionOp op : program.getOps<AttentionOp>()) {
        if (!op.getMask() || !op.getPositions().empty() || !op.getSegments().empty())
          continue;
        MaskReader(op, affine).rewrite();
        hasMasks = true;
      }
      if (hasMasks)
        eraseUnusedOps(program.getCode().front());
    }
  }
};

} // namespace
} // namespace dtc
