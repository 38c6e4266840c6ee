// All that passes know about the machine that they compile for.
//
// `set-target` names the target in the module's attribute `target.name`. A later pass looks up its
// description, and asks for the one property that it needs:
//
//     if (Target::of(module).products.hasTensorCores) ...
//
// No pass asks which target it is. A new one needs a description like those in cpu.cpp and
// cuda.cpp, a row in target.cpp, and a code generator.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace dtc {

struct Target {
  /// Takes "cpu", for this machine; "cpu:" and a processor or an instruction set by LLVM's name,
  /// such as "cpu:x86-64-v3"; "cuda:" and an architecture, such as "cuda:sm_90"; or "cuda", for the
  /// oldest of those. Throws an InputError for any other name.
  static Target named(llvm::StringRef name);
  /// The target that the module names, or "cpu" if it names none.
  static Target of(mlir::ModuleOp module);

  /// Whose kernels run an op that is not generated code.
  enum class Library : uint8_t {
    /// Those that are part of dtc's runtime.
    Builtin,
    Cudnn
  };

  /// The part of its name before the colon, which chooses the code generator.
  llvm::StringRef kind;
  /// The processor, and the extensions that the code may use, by LLVM's names.
  std::string architecture;
  std::vector<std::string> features;

  /// A launch takes as long as moving this many bytes.
  int64_t launchBytes = 0;

  struct Products {
    /// Products of 16 bits are then fast only on aligned rows, and f32 may be rounded to TF32.
    bool hasTensorCores = false;
    /// Whether the library adds a bias to a product of 16 bits, as any does to one of f32.
    bool takesHalfBias = false;
    /// Whether it applies a ReLU, a GELU or the gradient of a GELU to a product of 16 bits.
    bool takesActivation = false;
    /// Under mixed precision, an f32 product of at most this many FLOPs is quicker as part of a
    /// generated kernel than with a launch of its own.
    int64_t tinyFlops = 0;
  } products;

  Library convolutions = Library::Builtin;

  struct Attention {
    Library library = Library::Builtin;
    /// The widest head that the library takes, or 0 if it takes any.
    int64_t widestHead = 0;
    /// Whether its deterministic gradient falls back to a slow kernel under a mask or dropout.
    bool hasSlowMaskedGradient = false;
  } attention;

  /// The scratch memory of one call that decomposes `batch` square matrices of that `size`.
  int64_t (*decompositionScratchBytes)(int64_t batch, int64_t size) = nullptr;

  /// How generated kernels are best cut up and joined.
  struct Loops {
    /// A reduction of this many rows keeps the whole device busy.
    int64_t busyRows = 1;
    /// A reduction along columns is cut into parts of about this height.
    int64_t columnPartHeight = 1;
    /// If not 0, parts are made higher once there are `busyRows` of them with this many results.
    int64_t busyResults = 0;
    /// A second stage of up to this height takes less time than the launch of a third.
    int64_t tallestSecondStage = 0;
    /// Whether the other threads sit idle while a scatter adds many entries to one row.
    bool splitsScatters = false;
    /// Whether kernels that read the same tensors merge, and producers move into consumers that
    /// rearrange them. The code generator must then support kernel.store_sum.
    bool mergesNeighbours = false;
  } loops;

  /// A chunk of logits has at least this many rows, and at least this many elements.
  struct Chunk {
    int64_t rows = 1, elements = 1;
  } logitsChunk;

  struct Memory {
    /// The bytes of which every buffer's offset and size are multiples.
    int64_t alignment = 1;
    /// The workspace that libraries need for the module's kernels, if its tensors take
    /// `tensorBytes`. Null if the libraries need none.
    int64_t (*workspaceBytes)(mlir::ModuleOp module, int64_t tensorBytes) = nullptr;
    /// Whether the arena is the host's own memory. If not, the next batch arrives in a staging
    /// buffer while a step runs, and tensors are offloaded to the host and not to files.
    bool isHost = true;

    /// What a tensor of this type takes in the arena.
    int64_t bytesFor(mlir::Type tensor) const;
  } memory;

  /// Whether the host runs ahead of the device, and so should read the conditions of branches and
  /// loops long before it needs them.
  bool readsConditionsEarly = false;
};

/// Has no ops. It owns the attribute that names a module's target, and verifies that.
class TargetDialect : public mlir::Dialect {
public:
  static constexpr llvm::StringLiteral kName = "target.name";
  static constexpr llvm::StringLiteral getDialectNamespace() { return "target"; }

  explicit TargetDialect(mlir::MLIRContext *context);

  mlir::LogicalResult verifyOperationAttribute(mlir::Operation *op,
                                               mlir::NamedAttribute attribute) override;
};

} // namespace dtc

MLIR_DECLARE_EXPLICIT_TYPE_ID(dtc::TargetDialect)
