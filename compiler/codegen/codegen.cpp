#include "compiler/codegen/codegen.h"

#include "compiler/codegen/cpu/machine_code.h"
#include "compiler/codegen/cpu/tiling.h"
#include "compiler/codegen/cuda/entry.h"
#include "compiler/codegen/cuda/ptx.h"
#include "compiler/codegen/cuda/threads.h"
#include "dialects/plan/plan.h"
#include "support/error.h"

using namespace mlir;

namespace dtc::codegen {
namespace {

std::unique_ptr<fb::MatrixLayoutT> layoutOf(graph::DimsRef numbers) {
  auto layout = std::make_unique<fb::MatrixLayoutT>();
  layout->offset = numbers.front();
  layout->batch_strides = numbers.drop_front().drop_back(2).vec();
  layout->row_stride = numbers.drop_back().back();
  layout->column_stride = numbers.back();
  return layout;
}

fb::MatmulT describe(kernel::MatmulOp op) {
  fb::MatmulT matmul;
  matmul.dtype = static_cast<fb::DType>(graph::dtypeOf(op.getType()));
  matmul.batch = op.getBatch().vec();
  matmul.m = op.getM();
  matmul.n = op.getN();
  matmul.k = op.getK();
  matmul.a = layoutOf(op.getA());
  matmul.b = layoutOf(op.getB());
  matmul.c = layoutOf(op.getC());
  matmul.bias = op.getBias();
  matmul.addend = op.getAddend();
  matmul.tf32 = op.getTf32();
  matmul.wide = op.getWide();
  if (op.getActivation()) {
    matmul.activation = static_cast<fb::Activation>(*op.getActivation());
    const auto all = kernel::definitionsOf(op->getParentOfType<ModuleOp>());
    matmul.unfused =
        llvm::find(all, SymbolTable::lookupNearestSymbolFrom(op, op.getUnfusedAttr())) -
        all.begin();
  }
  return matmul;
}

fb::ConvolutionT describe(kernel::ConvolutionOp op) {
  using Kind = fb::ConvolutionKind;
  return {.kind = op.getComputed() == graph::ConvolutionTensor::Output  ? Kind::Forward
                  : op.getComputed() == graph::ConvolutionTensor::Input ? Kind::InputGradient
                                                                        : Kind::WeightGradient,
          .dtype = static_cast<fb::DType>(graph::dtypeOf(op.getType())),
          .x_shape = op.getX(),
          .w_shape = op.getW(),
          .y_shape = op.getY(),
          .strides = op.getStrides(),
          .padding = op.getPadding(),
          .dilations = op.getDilations(),
          .groups = op.getGroups(),
          .tf32 = op.getTf32(),
          .channels_last = op.getChannelsLast()};
}

fb::CorrelationT describe(kernel::CorrelationOp op) {
  return {.dtype = static_cast<fb::DType>(graph::dtypeOf(op.getType())),
          .wide = op.getWide(),
          .batch = op.getBatch(),
          .groups = op.getGroups(),
          .channels = op.getChannels(),
          .outputs = op.getOutputs(),
          .sizes = op.getSizes(),
          .positions = op.getPositions(),
          .taps = op.getTaps(),
          .strides = op.getStrides(),
          .dilations = op.getDilations(),
          .padding = op.getPadding(),
          .panel = op.getPanel(),
          .parts = op.getParts(),
          .winograd = op.getWinograd()};
}

fb::AttentionT describe(kernel::AttentionOp op) {
  fb::AttentionT attention;
  attention.dtype = static_cast<fb::DType>(graph::dtypeOf(op.getType()));
  attention.gradient = op.getGradient();
  attention.batch = op.getBatch().vec();
  attention.queries = op.getQueries();
  attention.keys = op.getKeys();
  attention.key_width = op.getKeyWidth();
  attention.value_width = op.getValueWidth();
  attention.scale = op.getScale().convertToDouble();
  attention.causal = op.getRight().has_value();
  attention.right = op.getRight().value_or(0);
  attention.left = op.getLeft();
  attention.positions = op.getPositions();
  attention.segments = op.getSegments();
  attention.group = op.getGroup();
  attention.joined = op.getJoined();
  if (std::optional<Type> mask = op.getMask())
    attention.mask = static_cast<fb::DType>(graph::dtypeOf(*mask));
  attention.dropout = op.getDropout().convertToDouble();
  for (auto layout : op.getLayouts().getAsRange<DenseI64ArrayAttr>())
    attention.layouts.push_back(layoutOf(layout));
  return attention;
}

fb::DecompositionT describe(kernel::DecompositionOp op) {
  return {.kind = static_cast<fb::DecompositionKind>(op.getKind()),
          .dtype = static_cast<fb::DType>(graph::dtypeOf(op.getType())),
          .batch = op.getBatch(),
          .size = op.getSize()};
}

/// The kernels of which some call has no input in the same memory as its last output.
DenseSet<StringRef> findKernelsOutOfPlace(ModuleOp module) {
  DenseSet<StringRef> names;
  auto offsetOf = [](Value buffer) { return buffer.getDefiningOp<plan::BufferOp>().getOffset(); };
  module.walk([&](plan::LaunchOp launch) {
    const size_t each = launch.getBuffers().size() / launch.getExtents().size();
    for (ValueRange left = launch.getBuffers(); !left.empty(); left = left.drop_front(each))
      if (!llvm::is_contained(llvm::map_range(left.take_front(each - 1), offsetOf),
                              offsetOf(left[each - 1])))
        names.insert(launch.getKernel());
  });
  return names;
}

/// For each buffer, the most bytes that one call reads or writes; nothing if the call says that.
std::vector<int64_t> touchedBy(kernel::LoopsOp kernel, bool isInPlace) {
  if (kernel.isFlat())
    return {};
  const DenseMap<Value, uint64_t> varying = kernel.findVaryingLoops();
  const graph::Dims sizes = kernel.getSizes();
  std::vector<int64_t> touched;
  for (BlockArgument buffer : kernel.getBody()->getArguments()) {
    int64_t elements = 0;
    for (Operation *user : buffer.getUsers()) {
      auto load = dyn_cast<kernel::LoadOp>(user);
      auto scatter = dyn_cast<kernel::ScatterOp>(user);
      const uint64_t shifted = load && load.getShift() ? varying.lookup(load.getShift()) : 0;
      int64_t count = scatter ? scatter.getRows() : 1;
      if (scatter && scatter.getAddend() && isInPlace)
        count = std::min(count, graph::product(kernel.getSequential()));
      for (auto [loop, stride] : llvm::enumerate(cast<kernel::Strided>(user).getStrides()))
        count *= stride != 0 || (shifted >> loop & 1) != 0 ? sizes[loop] : 1;
      elements += count;
    }
    Type type = cast<MemRefType>(buffer.getType()).getElementType();
    touched.push_back(elements * bytesOf(graph::dtypeOf(type)));
  }
  return touched;
}

/// The kernels that need code, each with its entry in the plan.
using Generated = llvm::MapVector<kernel::LoopsOp, fb::GeneratedT *>;

void generateForCpu(ModuleOp module, const Generated &kernels, StringRef name, fb::TargetT &target,
                    KeptCode &kept) {
  cpu::Processor processor = cpu::Processor::named(name);
  for (auto [loops, entry] : kernels) {
    if (!loops.getOps<kernel::StoreSumOp>().empty())
      throw InputError("@{} was fused for a GPU: the CPU has no kernel.store_sum",
                       loops.getSymName().str());
    entry->symbol = cpu::symbolOf(loops);
    entry->grain = cpu::Tiling(loops, processor).grain;
  }
  target.architecture = processor.name;
  target.features = processor.features;
  target.code = cpu::buildSharedObject(*module.getContext(), llvm::to_vector(kernels.keys()),
                                       processor, kept);
}

void generateForCuda(ModuleOp module, const Generated &kernels, StringRef name, fb::TargetT &target,
                     KeptCode &kept) {
  cuda::Architecture architecture = cuda::Architecture::named(name);
  DenseMap<StringRef, int64_t> mostCalls;
  module.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<kernel::CallOp, plan::LaunchOp>([&](auto launch) {
      int64_t &most = mostCalls[launch.getKernel()];
      most = std::max(most, std::ssize(launch.getExtents()));
    });
  });

  // No command names the kernel of an activation, which its product launches.
  OwningOpRef<ModuleOp> entries = ModuleOp::create(UnknownLoc::get(module.getContext()));
  for (auto [loops, entry] : kernels)
    cuda::addEntry(loops, mostCalls.lookup_or(loops.getSymName(), 1), *entries, *entry);
  if (!kept.getGiven().empty())
    entries = ModuleOp(kept.getGiven().front()).clone();
  std::string ptx = cuda::compileToPtx(*entries, architecture, kept);
  target.architecture = architecture.name;
  target.code.assign(ptx.begin(), ptx.end());
}

} // namespace

bool isCuda(StringRef target) { return target.split(':').first == "cuda"; }

int capabilityOf(StringRef target) {
  return isCuda(target) ? std::stoi(cuda::Architecture::named(target).name.substr(3)) : 0;
}

void checkTarget(StringRef target) {
  if (isCuda(target))
    cuda::Architecture::named(target);
  else
    cpu::Processor::named(target);
}

void listKernels(ModuleOp module, StringRef target, fb::PlanT &plan) {
  plan.target = std::make_unique<fb::TargetT>();
  plan.target->kind = isCuda(target) ? "cuda" : "cpu";
  const DenseSet<StringRef> outOfPlace = findKernelsOutOfPlace(module);
  plan.kernels.clear();
  for (Operation *definition : kernel::definitionsOf(module)) {
    fb::KernelT &entry = *plan.kernels.emplace_back(std::make_unique<fb::KernelT>());
    entry.name = SymbolTable::getSymbolName(definition).str();
    llvm::TypeSwitch<Operation *>(definition)
        .Case<kernel::MatmulOp, kernel::ConvolutionOp, kernel::CorrelationOp, kernel::AttentionOp,
              kernel::DecompositionOp>([&](auto op) { entry.body.Set(describe(op)); })
        .Case([&](kernel::LoopsOp loops) {
          entry.body.Set(
              fb::GeneratedT{.touched = touchedBy(loops, !outOfPlace.contains(entry.name))});
        });
  }
}

void generate(ModuleOp module, StringRef target, fb::PlanT &plan, bool keepsCode) {
  listKernels(module, target, plan);
  Generated generated;
  for (auto [definition, entry] : llvm::zip_equal(kernel::definitionsOf(module), plan.kernels))
    if (auto loops = dyn_cast<kernel::LoopsOp>(definition))
      generated[loops] = entry->body.AsGenerated();
  DialectRegistry registry;
  (isCuda(target) ? cuda::registerDialects : cpu::registerDialects)(registry);
  module.getContext()->appendDialectRegistry(registry);
  for (StringRef dialect : registry.getDialectNames())
    module.getContext()->getOrLoadDialect(dialect);

  KeptCode kept(module, keepsCode);
  try {
    (isCuda(target) ? generateForCuda : generateForCpu)(module, generated, target, *plan.target,
                                                        kept);
  } catch (const std::logic_error &error) {
    if (kept.getGiven().empty())
      throw;
    throw InputError("{}", error.what());
  }
  for (const fb::GeneratedT *body : llvm::make_second_range(generated)) {
    auto defines = [&](ModuleOp code) { return code.lookupSymbol(body->symbol) != nullptr; };
    if (!kept.getGiven().empty() && llvm::none_of(kept.getGiven(), defines))
      throw InputError("the dump's code lacks the function @{}", body->symbol);
  }
}

bool holdsCode(ModuleOp module) { return !module.getOps<ModuleOp>().empty(); }

void registerDialects(DialectRegistry &registry) {
  cpu::registerDialects(registry);
  cuda::registerDialects(registry);
}

} // namespace dtc::codegen
