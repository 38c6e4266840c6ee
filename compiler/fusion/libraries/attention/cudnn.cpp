// cuDNN takes a band, grouped heads, an added bias and a dropout mask. So all that hides scores,
// other than the band, becomes a bias, and a generated kernel writes dtc's own draws as the mask.
//
// Both can be as large as the scores, and so is the workspace of the deterministic gradient. Memory
// stays linear in the length because the queries go in chunks. For causal attention with dropout,
// on 384 heads of 1,024 tokens:
//
//     queries     keys that they see   band         dropout mask
//     0-511       0-511                right 0      384 x 512 x 512
//     512-1,023   0-1,023              right 512    384 x 512 x 1,024
//
// The chunks' outputs are concatenated, and their gradients of the keys and values are summed.
#include "compiler/fusion/libraries/attention/cudnn.h"

#include "compiler/fusion/libraries/attention/call.h"
#include "compiler/fusion/libraries/attention/chunks.h"
#include "compiler/target/slow_paths.h"
#include "dialects/graph/broadcasted.h"
#include "dialects/graph/casts.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

using namespace graph;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A fused softmax gives NaN for a row of -inf, and loses the scores beside a huge finite number. So
// a bias is at least kFloor, and hides a score with kHidden. Both fit f16. A query whose statistic
// is below kFullyMasked saw only hidden scores, and its output is set to 0 afterwards.
constexpr double kFloor = -16384, kFullyMasked = -32768, kHidden = -49152;

/// The queries of one of cuDNN's tiles.
constexpr int64_t kTile = 128;

/// Fewer would leave part of the GPU idle; with very many keys, those alone keep it busy.
int64_t usualQueriesAtOnce(const Attention &x) {
  constexpr int64_t kForEachHead = 512, kLeast = 16384, kEnough = 32768, kScores = 1 << 29;
  return std::max(kForEachHead * product(x.batch()),
                  std::clamp(kScores / x.keys(), kLeast, kEnough));
}

/// How many neighbouring heads have the same matrix, because `x` only repeats it.
int64_t groupOf(Value x) {
  const int64_t headDim = typeOf(x).getRank() - 3;
  if (headDim < 0)
    return 1;
  const Broadcasted source = Broadcasted::of(x);
  if (!source.variesAlong(headDim))
    return shapeOf(x)[headDim];
  auto merged = x.getDefiningOp<ReshapeOp>();
  DimsRef parts = merged ? shapeOf(merged.getInput()) : DimsRef();
  if (parts.size() < 3 || parts.take_back(2) != shapeOf(x).take_back(2))
    return 1;
  const int64_t dim = std::ssize(parts) - 3;
  return shapeOf(x)[headDim] % parts[dim] == 0 &&
                 !Broadcasted::of(merged.getInput()).variesAlong(dim)
             ? parts[dim]
             : 1;
}

/// The first head of each group.
Tensor firstOfGroups(Tensor x, int64_t group) {
  const int64_t dim = x.rank() - 3;
  if (group == 1)
    return x;
  Dims shape(x.shape());
  shape[dim] /= group;
  Dims split = shape;
  split.insert(split.begin() + dim + 1, group);
  return reshape(sliceAlong(reshape(x, split), dim + 1, 0, 1), shape);
}

/// The sum over each group's heads, if that is all that becomes of `gradient`; otherwise null.
Value sumOverGroups(Value gradient, int64_t group) {
  auto onlyUser = [](Value x) { return x.hasOneUse() ? *x.user_begin() : nullptr; };
  Operation *user = onlyUser(gradient);
  while (isa_and_present<ReshapeOp>(user) || isWidening(user))
    user = onlyUser(user->getResult(0));
  auto sum = dyn_cast_if_present<ReduceOp>(user);
  if (!sum || sum.getReduction() != Reduction::Sum || sum.getDims().size() != 1)
    return nullptr;
  DimsRef inner = shapeOf(sum.getInput()).drop_front(sum.getDims()[0]);
  if (inner[0] != group || product(inner.drop_front()) != product(shapeOf(gradient).take_back(2)))
    return nullptr;
  return isNarrowing(onlyUser(sum)) ? onlyUser(sum)->getResult(0) : sum->getResult(0);
}

class CudnnLowering {
public:
  CudnnLowering(Operation *op, const Attention &x, const Target &target, CudnnOptions options,
                KernelTable &table)
      : op(op), gradient(dyn_cast<AttentionGradientOp>(op)), x(x), target(target), options(options),
        table(table), b(originOf(op), op), type(typeOf(x.query).getElementType()),
        heads(product(x.batch())), results(op->getResults()) {}

  bool run() {
    // One score needs no kernel, and cuDNN has none for it.
    if (x.queries() == 1 && AttentionRows(b, x, 0, 1).seen == 1)
      return false;
    if (std::optional<std::string> obstacle = findObstacle()) {
      noteExpansion(*obstacle);
      return false;
    }
    findGroup();
    const std::vector<AttentionRows> chunks = chunksOf(b, x, queriesOfChunk(), kTile);
    noteStatisticsReaders();
    gradient ? callBackward(chunks) : callForward(chunks);
    return true;
  }

private:
  //===--- Choices ---===//

  std::optional<std::string> findObstacle() const {
    const int64_t widest = target.attention.widestHead;
    const int64_t width = std::max(shapeOf(x.key).back(), shapeOf(x.value).back());
    if (!isHalf(x.query))
      return "takes only bf16 and f16";
    if (widest > 0 && width > widest)
      return fmt::format("takes heads up to {} wide on {}, and these are {}", widest,
                         target.architecture, width);
    return std::nullopt;
  }

  void findGroup() {
    group = std::gcd(groupOf(x.key), groupOf(x.value));
    if (!gradient || group == 1)
      return;
    const Value ofKey = sumOverGroups(results[1], group),
                ofValue = sumOverGroups(results[2], group);
    if ((!ofKey && !results[1].use_empty()) || (!ofValue && !results[2].use_empty())) {
      group = 1;
      return;
    }
    results[1] = ofKey;
    results[2] = ofValue;
  }

  /// cuDNN wants every query to see the key on its own diagonal.
  bool takesBand(const AttentionRows &chunk) const {
    const Band band = bandOf(chunk);
    return x.positions.empty() && band.contains(0, 0) && (!band.left || chunk.count <= chunk.seen);
  }
  Band bandOf(const AttentionRows &chunk) const {
    return x.band.from(chunk.first, chunk.firstKey).within(chunk.count, chunk.seen);
  }

  /// How many matrices of the size of the scores the bias has: 0 if it is the same for all queries.
  int64_t biasMatrices() {
    const AttentionRows all(b, x, 0, x.queries());
    const Tensor bias = biasOf(all);
    const int64_t elements = bias.value() ? product(bias.shape()) : 0;
    return elements > 0 && bias.shape()[bias.rank() - 2] > 1 ? elements / all.count / all.seen : 0;
  }

  int64_t queriesAtOnce() const {
    return options.queriesAtOnce > 0 ? options.queriesAtOnce : usualQueriesAtOnce(x);
  }

  int64_t queriesOfChunk() {
    const int64_t matrices = std::max({biasMatrices(), x.dropout > 0 ? heads : 0,
                                       gradient && options.isDeterministic ? group : 0});
    return matrices > 0 ? std::max<int64_t>(queriesAtOnce() / matrices, 1) : x.queries();
  }

  //===--- Operands ---===//

  /// With a size of 1 where it repeats: for the examples, for the heads or for the queries.
  Tensor biasOf(const AttentionRows &chunk) {
    Tensor bias = chunk.bias();
    const Tensor allowed = chunk.allowed(/*knowsBand=*/takesBand(chunk));
    const Tensor hidden = constant(b, kHidden, b.getF32Type());
    if (bias.value()) {
      bias = convert(bias, b.getF32Type());
      bias = select(equal(bias, fullLike(bias, -kInfinity)), hidden,
                    map(Function::Max, {bias, fullLike(bias, kFloor)}));
    }
    if (allowed.value())
      bias = select(allowed, bias.value() ? bias : fullLike(hidden, 0), hidden);
    if (!bias.value())
      return bias;
    Dims shape = join({Dims(x.batch().size() + 2 - bias.rank(), 1), bias.shape()});
    const DimsRef examples = x.batch().drop_back(x.batch().empty() ? 0 : 1);
    if (product(DimsRef(shape).take_front(examples.size())) > 1)
      llvm::copy(examples, shape.begin());
    shape.back() = chunk.seen;
    return convert(broadcastTo(bias, shape), type);
  }

  /// Zeros add nothing to a product.
  static Tensor padWidth(Tensor y) {
    return padAlong(y, y.rank() - 1, 0, -y.shape().back() & (kCudnnStep - 1));
  }
  static Tensor cutToWidthOf(Value like, Tensor y) {
    return sliceAlong(y, y.rank() - 1, 0, shapeOf(like).back());
  }

  AttentionCall callFor(const AttentionRows &chunk) {
    const Tensor key = padWidth(chunk.seenRows(firstOfGroups({b, x.key}, group)));
    const Tensor value = padWidth(chunk.seenRows(firstOfGroups({b, x.value}, group)));
    AttentionCall call = {x,
                          {.dtype = dtypeOf(type),
                           .isGradient = gradient != nullptr,
                           .queries = chunk.count,
                           .keys = chunk.seen,
                           .keyWidth = key.shape().back(),
                           .valueWidth = value.shape().back(),
                           .band = takesBand(chunk) ? bandOf(chunk) : Band(),
                           .drops = x.dropout > 0,
                           .group = group,
                           .isCudnn = true},
                          {padWidth(chunk.ownRows(x.query)), key, value}};
    if (const Tensor bias = biasOf(chunk); bias.value()) {
      call.shape.mask = call.shape.dtype;
      call.inputs.push_back(broadcastTo(bias, join({x.batch(), {chunk.count, chunk.seen}})));
      noteBias(bias, chunk);
    }
    if (const Tensor dropped = chunk.dropped(); dropped.value()) {
      call.inputs.push_back(convert(map(Function::Not, {dropped}), type));
      note("attention's dropout goes through memory, because cuDNN's own would draw other numbers",
           2 * bytesOf(call.inputs.back()), 1);
    }
    // The runtime gives cuDNN as many heads at a time as the scratch memory holds.
    const int64_t together =
        options.isDeterministic ? std::clamp(queriesAtOnce() / chunk.count, group, heads) : heads;
    call.scratchBytes = AttentionShape::kCudnnScratchBase +
                        together * call.shape.cudnnScratchPerHead(options.isDeterministic);
    return call;
  }

  /// Whether one call gives the op's results as they are.
  bool coversAll(const AttentionShape &shape) const {
    return shape.queries == x.queries() && shape.keys == x.keys() &&
           shape.keyWidth == shapeOf(x.key).back() && shape.valueWidth == shapeOf(x.value).back();
  }

  //===--- Calls ---===//

  // cuDNN's statistic is the shift that goes with a factor of 1.
  void callForward(ArrayRef<AttentionRows> chunks) {
    Destination destination(results[0], type);
    RowSum output(x.queries(), type), statistics(x.queries(), b.getF32Type());
    bool isStored = false;
    for (const AttentionRows &chunk : chunks) {
      const AttentionCall call = callFor(chunk);
      isStored = coversAll(call.shape) && !call.shape.mask;
      SmallVector<Tensor> made =
          call.build(b, table, isStored ? destination : MutableArrayRef<Destination>());
      Tensor factor = fullLike(made[1], 1);
      if (call.shape.mask) {
        const Tensor isFullyMasked = made[1] < kFullyMasked;
        made[0] = select(isFullyMasked, fullLike(made[0], 0), made[0]);
        factor = select(isFullyMasked, fullLike(factor, 0), factor);
      }
      if (!isStored)
        output.add(cutToWidthOf(x.value, made[0]), chunk.first);
      statistics.add(concat({made[1], factor}, factor.rank() - 1), chunk.first);
    }
    if (!isStored)
      destination.store(output.all());
    results[1].replaceAllUsesWith(statistics.all());
  }

  /// A query that sees nothing gets a shift so large that all its weights are 0.
  static Tensor shiftsOf(Tensor statistics) {
    auto column = [&](int64_t i) { return sliceAlong(statistics, statistics.rank() - 1, i, 1); };
    return select(column(1) > 0, column(0) - map(Function::Log, {column(1)}),
                  fullLike(column(0), -kHidden));
  }

  void callBackward(ArrayRef<AttentionRows> chunks) {
    std::array sums = {RowSum(x.queries(), type), RowSum(x.keys(), type), RowSum(x.keys(), type)};
    const std::array<Value, 3> operands = {x.query, x.key, x.value};
    for (const AttentionRows &chunk : chunks) {
      AttentionCall call = callFor(chunk);
      call.inputs.append({padWidth(chunk.ownRows(gradient.getOutput())),
                          shiftsOf(chunk.ownRows(gradient.getStatistics())),
                          padWidth(chunk.ownRows(gradient.getGradient()))});
      noteOlderKernel(call.shape);
      if (coversAll(call.shape) && !llvm::is_contained(results, nullptr)) {
        auto destinations =
            llvm::map_to_vector(results, [&](Value result) { return Destination(result, type); });
        call.build(b, table, destinations);
        return;
      }
      for (auto [i, term] : llvm::enumerate(call.build(b, table)))
        sums[i].add(cutToWidthOf(operands[i], term), i == 0 ? chunk.first : chunk.firstKey);
    }
    for (auto [result, sum] : llvm::zip_equal(results, sums))
      if (result)
        Destination(result, type).replaceWith(sum.all());
  }

  //===--- Slow paths ---===//

  void note(std::string cause, int64_t bytes, int64_t launches, int64_t flops = 0) const {
    noteSlowPath(op, {std::move(cause), bytes, flops, launches});
  }

  /// Of all the scores in the band, in f32.
  int64_t scoreBytes() const {
    return 4 * heads * x.shape(/*isGradient=*/false).fixedBand().area(x.queries(), x.keys());
  }

  // Plain products write and read the scores and the weights, and backward their gradients too.
  void noteExpansion(const std::string &obstacle) const {
    note("attention runs as plain products, because cuDNN " + obstacle,
         (gradient ? 8 : 4) * scoreBytes(), gradient ? 6 : 3);
  }

  void noteBias(Tensor bias, const AttentionRows &chunk) const {
    if (bias.shape()[bias.rank() - 2] == 1)
      return;
    const char *because = "its mask is neither a band nor the same for all queries";
    if (!x.segments.empty() || !x.positions.empty())
      because = "cuDNN takes no segments or positions";
    else if (!takesBand(chunk))
      because = "cuDNN takes only a band that holds the diagonal";
    note(fmt::format("attention reads a number for each score, because {}", because),
         2 * bytesOf(bias), 1);
  }

  /// Only the gradient of a bias reads the statistics, besides the gradient op.
  void noteStatisticsReaders() const {
    if (!gradient && llvm::any_of(results[1].getUsers(), llvm::IsaPred<SliceOp>))
      note("the gradient of attention's bias computes all scores again, as plain products",
           5 * scoreBytes(), 3);
  }

  // NVIDIA measured that kernel at four to five times the time.
  void noteOlderKernel(const AttentionShape &shape) const {
    if (target.attention.hasSlowMaskedGradient && options.isDeterministic &&
        (shape.mask || shape.drops))
      note("the gradient of attention runs a kernel for sm_80, because cuDNN's deterministic one "
           "for sm_100 takes no mask or dropout; train.deterministic = false allows a faster one",
           0, 0, 3 * heads * shape.flops());
  }

  Operation *op;
  AttentionGradientOp gradient;
  const Attention &x;
  const Target &target;
  CudnnOptions options;
  KernelTable &table;
  Builder b;
  Type type;
  int64_t heads, group = 1;
  /// The values to replace. With groups, the sums of the gradients; null if nothing reads one.
  SmallVector<Value> results;
};

} // namespace

bool callCudnn(Operation *op, const Attention &attention, const Target &target,
               CudnnOptions options, KernelTable &table) {
  return CudnnLowering(op, attention, target, options, table).run();
}

} // namespace dtc::fusion
