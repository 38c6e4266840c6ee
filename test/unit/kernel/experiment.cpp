#include "test/unit/kernel/experiment.h"

#include "compiler/codegen/codegen.h"
#include "compiler/fusion/passes.h"
#include "compiler/fusion/pipeline.h"
#include "compiler/target/passes.h"
#include "dialects/kernel/kernel.h"
#include "formats/plan/element_types.h"
#include "support/convert.h"
#include "test/unit/kernel/gpu_machine.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace mlir;

namespace dtc::test {

using namespace graph;

namespace {

MLIRContext *sharedContext() {
  static MLIRContext context;
  context.loadDialect<GraphDialect, kernel::KernelDialect>();
  return &context;
}

/// Full of NaN, and followed by a page that must not be touched.
class Buffer {
public:
  explicit Buffer(size_t bytes) : length(llvm::alignTo(bytes, kPage) + kPage) {
    start = static_cast<char *>(
        mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::memset(start, 0xFF, length);
    mprotect(start + length - kPage, kPage, PROT_NONE);
    data = start + length - kPage - bytes;
  }
  Buffer(const Buffer &) = delete;
  ~Buffer() { munmap(start, length); }

  char *data;

private:
  static constexpr size_t kPage = 4096;
  size_t length;
  char *start;
};

std::shared_ptr<Buffer> toBuffer(const Array &array) {
  DenseElementsAttr literal = array.toLiteral();
  auto bits = isa<FloatType>(literal.getElementType())
                  ? literal.bitcast(
                        IntegerType::get(literal.getContext(), array.type.getElementTypeBitWidth()))
                  : literal;
  size_t width = llvm::divideCeil(array.type.getElementTypeBitWidth(), 8);
  auto buffer = std::make_shared<Buffer>(width * array.elements.size());
  for (auto [i, element] : llvm::enumerate(bits.getValues<APInt>()))
    std::memcpy(buffer->data + i * width, element.getRawData(), width);
  return buffer;
}

Array fromBuffer(const Buffer &buffer, Value tensor) {
  ArrayRef<char> bytes(buffer.data, bytesOf(tensor));
  if (!typeOf(tensor).getElementType().isInteger(1))
    return Array(DenseElementsAttr::getFromRawBuffer(typeOf(tensor), bytes));
  Array booleans(typeOf(tensor));
  for (auto [element, byte] : llvm::zip_equal(booleans.elements, bytes))
    element.integer = static_cast<uint8_t>(byte);
  return booleans;
}

void multiply(const fb::MatmulT &matmul, ArrayRef<void *> buffers) {
  auto operands = toDType(matmul.dtype);
  const DType results = matmul.wide ? DType::F32 : operands;
  forEachIndex(matmul.batch, [&](DimsRef batch) {
    auto place = [&](const fb::MatrixLayoutT &layout, int64_t row, int64_t column) {
      return std::inner_product(batch.begin(), batch.end(), layout.batch_strides.begin(),
                                layout.offset + row * layout.row_stride +
                                    column * layout.column_stride);
    };
    auto at = [](void *buffer, DType type, int64_t place) {
      return static_cast<char *>(buffer) + place * dtc::bytesOf(type);
    };
    auto load = [&](size_t buffer, DType type, int64_t place) {
      double value = 0;
      convertElements(type, at(buffers[buffer], type, place), DType::F64, &value, 1);
      return value;
    };
    forEachIndex({matmul.m, matmul.n}, [&](DimsRef index) {
      const int64_t target = place(*matmul.c, index[0], index[1]);
      double sum = matmul.bias ? load(2, results, index[1]) : 0;
      sum += matmul.addend ? load(buffers.size() - 2, results, target) : 0;
      for (int64_t k = 0; k < matmul.k; ++k)
        sum += load(0, operands, place(*matmul.a, index[0], k)) *
               load(1, operands, place(*matmul.b, k, index[1]));
      convertElements(DType::F64, &sum, results, at(buffers.back(), results, target), 1);
    });
  });
}

/// Runs the calls of a fused program.
class Machine {
public:
  Machine(ModuleOp module, std::mt19937_64 &random) : random(random) {
    codegen::generate(module, plan);
#ifdef DTC_HAS_CUDA
    if (plan.target->kind == fb::TargetKind::Cuda) {
      plan.arena_bytes = 1 << 20;
      plan.workspace = std::make_unique<fb::Span>(0, plan.arena_bytes);
      gpu = std::make_shared<GpuMachine>(plan);
      return;
    }
#endif
    file = memfd_create("kernels", 0);
    std::ignore = write(file, plan.target->code.data(), plan.target->code.size());
    library = dlopen(fmt::format("/proc/self/fd/{}", file).c_str(), RTLD_NOW);
    if (!library)
      throw std::runtime_error(dlerror());
  }
  Machine(const Machine &) = delete;
  ~Machine() {
    if (!library)
      return;
    dlclose(library);
    close(file);
  }

  void run(kernel::CallOp op) {
    auto found = llvm::find_if(
        plan.kernels, [&](const auto &candidate) { return candidate->name == op.getKernel(); });
    const fb::KernelT &kernel = **found;
    std::vector<GpuMachine::Call> calls;
    for (auto [call, extent] : llvm::enumerate(op.getExtents())) {
      SmallVector<void *> pointers;
      for (Value input : op.getCallInputs(call))
        pointers.push_back(buffers.at(input)->data);
      for (OpResult output : op.getCallOutputs(call))
        pointers.push_back(allocate(op, output, pointers));
      if (gpu)
        calls.push_back({spansOf(op, call, pointers), extent});
      else if (const fb::MatmulT *matmul = kernel.body.AsMatmul())
        multiply(*matmul, pointers);
      else
        runInPieces(*kernel.body.AsGenerated(), pointers, extent);
    }
#ifdef DTC_HAS_CUDA
    if (gpu)
      gpu->launch(static_cast<int>(found - plan.kernels.begin()), calls);
#endif
  }

  DenseMap<Value, std::shared_ptr<Buffer>> buffers;

private:
  static std::vector<std::span<char>> spansOf(kernel::CallOp op, unsigned call,
                                              ArrayRef<void *> pointers) {
    SmallVector<Value> tensors = op.getCallInputs(call);
    llvm::append_range(tensors, op.getCallOutputs(call));
    std::vector<std::span<char>> spans;
    for (auto [tensor, pointer] : llvm::zip_equal(tensors, pointers))
      spans.emplace_back(static_cast<char *>(pointer), bytesOf(tensor));
    return spans;
  }

  /// If the result may overwrite an operand, it does: in a copy, which the call then reads.
  void *allocate(kernel::CallOp op, OpResult result, MutableArrayRef<void *> pointers) {
    auto buffer = std::make_shared<Buffer>(bytesOf(result));
    buffers[result] = buffer;
    size_t inputs = op.getCallInputs(0).size();
    for (OpOperand &operand : op->getOpOperands()) {
      void *&pointer = pointers[operand.getOperandNumber() % inputs];
      if (pointer == buffers.at(operand.get())->data &&
          op.mayOverwrite(result.getResultNumber(), operand.getOperandNumber(), symbols))
        return pointer = std::memcpy(buffer->data, pointer, bytesOf(result));
    }
    return buffer->data;
  }

  void runInPieces(const fb::GeneratedT &kernel, ArrayRef<void *> pointers, int64_t extent) {
    auto *function = reinterpret_cast<void (*)(void *const *, int64_t, int64_t)>(
        dlsym(library, kernel.symbol.c_str()));
    for (int64_t end = extent, begin = 0; end > 0; end = begin) {
      begin = static_cast<int64_t>(random() % end) / kernel.grain * kernel.grain;
      function(pointers.data(), begin, end);
    }
  }

  std::mt19937_64 &random;
  fb::PlanT plan;
  SymbolTableCollection symbols;
  int file = -1;
  void *library = nullptr;
  std::shared_ptr<GpuMachine> gpu;
};

bool isClose(Number actual, Number expected, double tolerance) {
  if (std::isnan(expected.real))
    return std::isnan(actual.real);
  return actual == expected ||
         (actual.integer == expected.integer && std::isfinite(expected.real) &&
          std::abs(actual.real - expected.real) <= tolerance * std::abs(expected.real));
}

std::string textOf(Operation *op) {
  std::string text;
  llvm::raw_string_ostream(text) << *op;
  return text;
}

} // namespace

const char *testedTarget() {
  const char *target = std::getenv("DTC_TEST_TARGET");
  return target ? target : "cpu";
}

Experiment::Experiment(uint64_t seed)
    : b(Origin(UnknownLoc::get(sharedContext())), sharedContext()),
      module(ModuleOp::create(b.getLoc())), random(seed) {
  b.setInsertionPointToEnd(module->getBody());
  b.setInsertionPointToEnd(ProgramOp::create(b, ProgramKind::Train, 0).getBody());
}

int64_t Experiment::draw(int64_t least, int64_t greatest) {
  return least + static_cast<int64_t>(random() % (greatest - least + 1));
}

Tensor Experiment::input(const Array &values) {
  std::string name = std::to_string(inputs.size());
  inputs.emplace(name, Array(values.toLiteral()));
  return {b, InputOp::create(b, values.type, name)};
}

Tensor Experiment::input(DimsRef shape, Type type, int64_t bound) {
  Array values(RankedTensorType::get(shape, type));
  for (Number &element : values.elements)
    element = Number::of(
        static_cast<double>(draw(type.isInteger(1) ? 0 : -bound, type.isInteger(1) ? 1 : bound)),
        type);
  return input(values);
}

const Array &Experiment::expected(Value tensor) {
  if (auto input = tensor.getDefiningOp<InputOp>())
    return inputs.at(input.getName().str());
  if (auto found = known.find(tensor.getAsOpaquePointer()); found != known.end())
    return found->second;
  std::vector<Array> operands;
  for (Value operand : tensor.getDefiningOp()->getOperands())
    operands.push_back(expected(operand));
  Array exact = tensor.getDefiningOp<Interpretable>().evaluate(operands).front();
  return known.emplace(tensor.getAsOpaquePointer(), Array(exact.toLiteral())).first->second;
}

std::vector<Array> Experiment::run(ArrayRef<Tensor> outputs, StringRef target) {
  IRMapping copies;
  OwningOpRef<ModuleOp> fused = cast<ModuleOp>(module.get()->clone(copies));
  ProgramOp program = ProgramOp::find(*fused, "train");
  auto states = Builder::atBlockBegin(Origin(b.getLoc()), fused->getBody());
  auto writes = Builder::atBlockEnd(b.getOrigin(), program.getBody());
  for (auto [number, output] : llvm::enumerate(outputs)) {
    std::string name = std::to_string(number);
    StateOp::create(states, name, Role::Buffer, output.type(), false, nullptr, nullptr);
    WriteOp::create(writes, name, copies.lookup(output.value()));
  }
  PassManager passes(sharedContext());
  passes.addPass(createSetTarget({.targetName = target.str()}));
  // The machine lacks the runtime's own convolutions, so there it tests their expansion.
  if (Target::named(target).convolutions == Target::Library::Builtin &&
      !program.getOps<ConvolveOp>().empty())
    passes.addPass(createExpandPrimitives());
  PassList ofFusion;
  fusion::addPasses(ofFusion);
  for (std::unique_ptr<Pass> &pass : ofFusion.all)
    passes.addPass(std::move(pass));
  if (failed(passes.run(*fused)))
    throw std::runtime_error("fusion failed on\n" + textOf(*module));

  Machine machine(*fused, random);
  std::vector<Array> results(outputs.size(), Array(outputs.front().type()));
  for (Operation &op : *program.getBody())
    llvm::TypeSwitch<Operation *>(&op)
        .Case([&](kernel::CallOp call) { machine.run(call); })
        .Case([&](InputOp in) { machine.buffers[in] = toBuffer(inputs.at(in.getName().str())); })
        .Case([&](ConstantOp literal) {
          machine.buffers[literal] = toBuffer(literal.evaluate({})[0]);
        })
        .Case<ReshapeOp, BarrierOp>([&](auto alias) {
          machine.buffers.insert({alias, machine.buffers.at(alias.getInput())});
        })
        .Case([&](WriteOp write) {
          results[std::stoi(write.getState().str())] =
              fromBuffer(*machine.buffers.at(write.getValue()), write.getValue());
        })
        .Default([](Operation *left) { throw std::runtime_error("fusion left " + textOf(left)); });
  return results;
}

void Experiment::check(ArrayRef<Tensor> outputs, double tolerance, StringRef target) {
  std::vector<Array> results = run(outputs, target);
  for (auto [output, result] : llvm::zip_equal(outputs, results))
    for (auto [i, got, want] : llvm::enumerate(result.elements, expected(output).elements))
      ASSERT_TRUE(isClose(got, want, tolerance)) << fmt::format(
          "element {} is {}, not {}, in\n{}\nof\n{}", i,
          output.isFloat() ? fmt::to_string(got.real) : fmt::to_string(got.integer),
          output.isFloat() ? fmt::to_string(want.real) : fmt::to_string(want.integer),
          textOf(output.value().getDefiningOp()), textOf(*module));
}

} // namespace dtc::test
