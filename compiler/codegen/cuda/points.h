// The code of one thread: a kernel's values at the points that it holds.
#pragma once

#include "compiler/codegen/common/body.h"
#include "compiler/codegen/cuda/mapping.h"

namespace dtc::codegen::cuda {

/// A place along one loop: `first`, which a patch's points share, plus `offset`.
struct Coordinate {
  /// `first` is null until the loop is entered. `isInside` is null if it always holds.
  Lanes first, isInside;
  int64_t offset = 0;
};

/// A coordinate for each loop.
using Point = llvm::SmallVector<Coordinate, 4>;

/// A null condition is true.
Lanes both(Lanes condition, Lanes other);

/// Computes each value when it is first asked for, and once for all the points that share it.
/// Points outside the loops touch no memory.
class Points {
public:
  Points(kernel::LoopsOp kernel, const Mapping &mapping, llvm::ArrayRef<mlir::Value> buffers,
         Builder &b);

  /// A constant in the type of positions.
  Lanes index(int64_t value) const;
  /// No loop is entered.
  Point origin() const { return Point(sizes.size()); }
  /// Enters some more loops, at the first point of the patch with a `number` below `bound`.
  Point enter(Point outer, const Numbering &numbering, Lanes number, int64_t bound) const;
  /// All the points of the patch that starts at `first`, along the loops that are entered.
  llvm::SmallVector<Point> patchAt(const Point &first) const;
  static Lanes isInside(const Point &point, uint64_t loops = ~uint64_t{0});

  Lanes get(mlir::Value value, const Point &point);
  void set(mlir::Value value, const Point &point, Lanes known);
  /// Computes what can be known in a pass without entering more loops.
  void hoist(const Passes &passes, size_t pass, llvm::ArrayRef<Point> points);
  /// Starts the loads that need no other value, so that they wait for memory together.
  void prefetch(llvm::ArrayRef<Point> points);

  /// Stores the patches, where `condition` holds. Loads of what they may overwrite come first.
  void store(llvm::ArrayRef<kernel::StoreOp> stores, llvm::ArrayRef<Point> patches,
             Lanes condition = {});
  /// Stores a total for each point of a patch, in the order of `patchAt`, where `condition` holds.
  void store(kernel::StoreSumOp sum, const Point &patch, llvm::ArrayRef<Lanes> totals,
             Lanes condition);
  /// Whether the output is other memory than its addend; null if it has none.
  Lanes needsStart(kernel::ScatterOp scatter) const;
  /// Sets a patch of one row to zero or to the addend, or adds the scattered value to it.
  void startRow(kernel::ScatterOp scatter, const Point &patch, Lanes row);
  void addToRow(kernel::ScatterOp scatter, const Point &patch, Lanes row);

  /// What is computed inside these is forgotten after them.
  void runIf(Lanes condition, llvm::function_ref<void()> body);
  Carried repeat(Lanes begin, Lanes end, int64_t step, const Carried &initial,
                 llvm::function_ref<Carried(Lanes, Carried)> body);
  /// Runs `body` for the number of each bit that is set in an i32, from the lowest.
  void forEachBit(Lanes bits, llvm::function_ref<void(Lanes)> body);

  const InstructionSet instructions;

private:
  /// The points that one instruction moves: `length` of them along `loop`.
  struct Run {
    size_t loop = 0;
    int64_t length = 1;
  };
  using Key = llvm::SmallVector<intptr_t, 7>;

  Key keyOf(mlir::Value value, const Point &point) const;
  bool isEntered(mlir::Value value, const Point &point) const;
  Run runOf(kernel::Strided access) const;
  Lanes positionOf(kernel::Strided access, const Point &point) const;
  mlir::Value addressOf(kernel::Strided access, mlir::Value buffer, const Point &point,
                        Lanes shift) const;
  llvm::SmallVector<Lanes> read(mlir::Value address, mlir::Type type, int64_t length,
                                Lanes condition, bool isInvariant);
  void write(kernel::Strided access, mlir::Value buffer, const Point &patch, Lanes shift,
             llvm::function_ref<Lanes(const Point &)> valueAt);
  void load(kernel::LoadOp op, Point point);
  bool mayBeOverwritten(mlir::Value input);
  llvm::SmallVector<Lanes> readRow(kernel::ScatterOp scatter, mlir::Value buffer,
                                   const Point &patch, Lanes shift);

  kernel::LoopsOp kernel;
  const Mapping &mapping;
  graph::Dims sizes;
  llvm::DenseMap<mlir::Value, uint64_t> varying;
  llvm::SmallVector<mlir::Value> buffers;
  Builder &b;
  std::map<Key, Lanes> known;

public:
  /// The mapping's, except at the ragged end of a flat kernel.
  graph::Dims widths;
};

} // namespace dtc::codegen::cuda
