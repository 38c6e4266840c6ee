#include "compiler/codegen/describe_kernels.h"

#include "dialects/kernel/kernel.h"
#include "dialects/plan/plan.h"
#include "formats/plan/element_types.h"

using namespace mlir;

namespace dtc::codegen {
namespace {

fb::DType dtypeOf(Type element) { return toPlanType(graph::dtypeOf(element)); }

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
  matmul.dtype = dtypeOf(op.getType());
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
          .dtype = dtypeOf(op.getType()),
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

fb::BlockedConvolutionT describeBlocked(kernel::ConvolutionOp op) {
  return {.dtype = dtypeOf(op.getType()),
          .wide = op.getWide(),
          .batch = op.getX()[0],
          .groups = op.getGroups(),
          .input_channels = op.getW()[1],
          .output_channels = op.getW()[0] / op.getGroups(),
          .input_sizes = op.getX().drop_front(2),
          .output_sizes = op.getY().drop_front(2),
          .filter_sizes = op.getW().drop_front(2),
          .strides = op.getStrides(),
          .dilations = op.getDilations(),
          .padding = op.getPadding(),
          .panel = op.getPanel(),
          .partial_sums = op.getPartialSums(),
          .winograd = op.getWinograd()};
}

fb::AttentionT describe(kernel::AttentionOp op) {
  fb::AttentionT attention;
  attention.dtype = dtypeOf(op.getType());
  attention.gradient = op.getGradient();
  attention.batch = op.getBatch().vec();
  attention.queries = op.getQueries();
  attention.keys = op.getKeys();
  attention.key_width = op.getKeyWidth();
  attention.value_width = op.getValueWidth();
  attention.scale = op.getScale().convertToDouble();
  attention.right = op.getRight();
  attention.left = op.getLeft();
  attention.positions = op.getPositions();
  attention.segments = op.getSegments();
  attention.group = op.getGroup();
  attention.joined = op.getJoined();
  if (std::optional<Type> mask = op.getMask())
    attention.mask = dtypeOf(*mask);
  attention.dropout = op.getDropout().convertToDouble();
  for (auto layout : op.getLayouts().getAsRange<DenseI64ArrayAttr>())
    attention.layouts.push_back(layoutOf(layout));
  return attention;
}

fb::DecompositionT describe(kernel::DecompositionOp op) {
  return {.kind = static_cast<fb::DecompositionKind>(op.getKind()),
          .dtype = dtypeOf(op.getType()),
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

} // namespace

std::vector<std::unique_ptr<fb::KernelT>> describeKernels(ModuleOp module) {
  const DenseSet<StringRef> outOfPlace = findKernelsOutOfPlace(module);
  std::vector<std::unique_ptr<fb::KernelT>> kernels;
  for (Operation *definition : kernel::definitionsOf(module)) {
    fb::KernelT &entry = *kernels.emplace_back(std::make_unique<fb::KernelT>());
    entry.name = SymbolTable::getSymbolName(definition).str();
    llvm::TypeSwitch<Operation *>(definition)
        .Case<kernel::MatmulOp, kernel::AttentionOp, kernel::DecompositionOp>(
            [&](auto op) { entry.body.Set(describe(op)); })
        .Case([&](kernel::ConvolutionOp op) {
          op.isBlocked() ? entry.body.Set(describeBlocked(op)) : entry.body.Set(describe(op));
        })
        .Case([&](kernel::LoopsOp loops) {
          entry.body.Set(
              fb::GeneratedT{.touched = touchedBy(loops, !outOfPlace.contains(entry.name))});
        });
  }
  return kernels;
}

} // namespace dtc::codegen
