// The stand-in for cuDNN's backend interface: descriptors with typed attributes, which are set,
// finalized and only then used. Its heuristic ranks an engine that is not deterministic first,
// and for a convolution one without tensor cores last.
#include "test/cuda-sim/libraries/operation_graph.h"

#include <set>

using namespace cudasim;
using namespace cudasim::dnn;

namespace {

using Name = cudnnBackendAttributeName_t;
using Kind = cudnnBackendDescriptorType_t;
using Type = cudnnBackendAttributeType_t;

struct Rule {
  Kind owner;
  Type type;
  bool isOptional = false;
};

constexpr Type kLink = CUDNN_TYPE_BACKEND_DESCRIPTOR;
constexpr Kind kTensor = CUDNN_BACKEND_TENSOR_DESCRIPTOR;
constexpr Kind kMap = CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
constexpr Kind kReduce = CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR;
constexpr Kind kMultiply = CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
constexpr Kind kReshape = CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR;
constexpr Kind kWindow = CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR;
constexpr Kind kForward = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
constexpr Kind kInputGradient = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
constexpr Kind kWeightGradient = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
constexpr Kind kGraph = CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
constexpr Kind kHeuristic = CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR;
constexpr Kind kCache = CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR;
constexpr Kind kConfiguration = CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
constexpr Kind kEngine = CUDNN_BACKEND_ENGINE_DESCRIPTOR;
constexpr Kind kPlan = CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
constexpr Kind kPack = CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR;

/// The attributes of a convolution, or of one of its gradients.
struct ConvolutionNames {
  Kind kind;
  Convolution::Result result;
  Name x, w, y, window, alpha, beta;
};

constexpr std::array<ConvolutionNames, 3> kConvolutions = {
    {{kForward, Convolution::Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
     {kInputGradient, Convolution::X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
     {kWeightGradient, Convolution::W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}}};

std::map<Name, Rule> withConvolutions(std::map<Name, Rule> rules) {
  for (const ConvolutionNames &names : kConvolutions) {
    for (Name name : {names.x, names.w, names.y, names.window})
      rules[name] = {names.kind, kLink};
    for (Name name : {names.alpha, names.beta})
      rules[name] = {names.kind, CUDNN_TYPE_FLOAT};
  }
  return rules;
}

/// The attributes that can be set.
const std::map<Name, Rule> &rules() {
  static const std::map<Name, Rule> kRules = withConvolutions(
      {{CUDNN_ATTR_TENSOR_DATA_TYPE, {kTensor, CUDNN_TYPE_DATA_TYPE}},
       {CUDNN_ATTR_TENSOR_DIMENSIONS, {kTensor, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_TENSOR_STRIDES, {kTensor, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_TENSOR_UNIQUE_ID, {kTensor, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kTensor, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_TENSOR_IS_VIRTUAL, {kTensor, CUDNN_TYPE_BOOLEAN, true}},
       {CUDNN_ATTR_TENSOR_IS_BY_VALUE, {kTensor, CUDNN_TYPE_BOOLEAN, true}},
       {CUDNN_ATTR_POINTWISE_MODE, {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_POINTWISE_MODE}},
       {CUDNN_ATTR_POINTWISE_MATH_PREC, {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
       {CUDNN_ATTR_POINTWISE_AXIS, {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_INT64, true}},
       {CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {kMap, kLink}},
       {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {kMap, kLink}},
       {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {kMap, kLink, true}},
       {CUDNN_ATTR_OPERATION_POINTWISE_TDESC, {kMap, kLink, true}},
       {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {kMap, kLink}},
       {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, {kMap, CUDNN_TYPE_FLOAT, true}},
       {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, {kMap, CUDNN_TYPE_FLOAT, true}},
       {CUDNN_ATTR_REDUCTION_OPERATOR,
        {CUDNN_BACKEND_REDUCTION_DESCRIPTOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE}},
       {CUDNN_ATTR_REDUCTION_COMP_TYPE, {CUDNN_BACKEND_REDUCTION_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
       {CUDNN_ATTR_REDUCTION_IS_DETERMINISTIC,
        {CUDNN_BACKEND_REDUCTION_DESCRIPTOR, CUDNN_TYPE_BOOLEAN, true}},
       {CUDNN_ATTR_OPERATION_REDUCTION_DESC, {kReduce, kLink}},
       {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, {kReduce, kLink}},
       {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, {kReduce, kLink}},
       {CUDNN_ATTR_MATMUL_COMP_TYPE, {CUDNN_BACKEND_MATMUL_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
       {CUDNN_ATTR_OPERATION_MATMUL_DESC, {kMultiply, kLink}},
       {CUDNN_ATTR_OPERATION_MATMUL_ADESC, {kMultiply, kLink}},
       {CUDNN_ATTR_OPERATION_MATMUL_BDESC, {kMultiply, kLink}},
       {CUDNN_ATTR_OPERATION_MATMUL_CDESC, {kMultiply, kLink}},
       {CUDNN_ATTR_OPERATION_RESHAPE_XDESC, {kReshape, kLink}},
       {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, {kReshape, kLink}},
       {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, {kWindow, CUDNN_TYPE_DATA_TYPE}},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, {kWindow, CUDNN_TYPE_CONVOLUTION_MODE}},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {kWindow, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {kWindow, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {kWindow, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {kWindow, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, {kWindow, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, {kGraph, CUDNN_TYPE_HANDLE}},
       {CUDNN_ATTR_OPERATIONGRAPH_OPS, {kGraph, kLink}},
       {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {kHeuristic, kLink}},
       {CUDNN_ATTR_ENGINEHEUR_MODE, {kHeuristic, CUDNN_TYPE_HEUR_MODE}},
       {CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, {kCache, kLink}},
       {CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, {kPlan, kLink, true}},
       {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {kPlan, kLink}},
       {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kPack, CUDNN_TYPE_INT64}},
       {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, {kPack, CUDNN_TYPE_VOID_PTR}},
       {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, {kPack, CUDNN_TYPE_VOID_PTR}}});
  return kRules;
}

struct Descriptor;
using Descriptors = Handles<cudnnBackendDescriptor_t, Descriptor, kBad>;

struct Descriptor {
  static const Descriptor &finalized(int64_t handle, std::initializer_list<Kind> kinds) {
    const Descriptor &found = Descriptors::get(std::bit_cast<cudnnBackendDescriptor_t>(handle));
    require(found.isFinal && std::ranges::count(kinds, found.kind), kBad,
            "a descriptor is not finalized, or is of the wrong kind {}", +found.kind);
    return found;
  }

  int64_t value(Name name, int64_t otherwise = 0) const {
    return attributes.contains(name) ? attributes.at(name).front() : otherwise;
  }
  const Descriptor &linked(Name name, Kind expected) const {
    return finalized(value(name), {expected});
  }

  void finalizeTensor() {
    tensor = {.id = value(CUDNN_ATTR_TENSOR_UNIQUE_ID),
              .alignment = value(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
              .type = static_cast<cudnnDataType_t>(value(CUDNN_ATTR_TENSOR_DATA_TYPE)),
              .sizes = attributes[CUDNN_ATTR_TENSOR_DIMENSIONS],
              .strides = attributes[CUDNN_ATTR_TENSOR_STRIDES],
              .isVirtual = value(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
              .isByValue = value(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0};
    const size_t rank = tensor.sizes.size();
    require((rank == 4 || rank == 5) && tensor.strides.size() == rank, kUnsupported,
            "only tensors of four or five dimensions are simulated");
    require(std::ranges::min(tensor.sizes) > 0 && std::ranges::min(tensor.strides) > 0 &&
                tensor.alignment > 0 && !(tensor.isVirtual && tensor.isByValue),
            kBad, "a size, a stride or the alignment is not positive");
  }

  void finalizeOperation(std::initializer_list<Name> operands, Name result, int64_t mode = 0,
                         int64_t axis = -1) {
    Operation op = {kind, {}, linked(result, kTensor).tensor, static_cast<int>(mode), axis};
    for (Name name : operands)
      if (attributes.contains(name))
        op.operands.push_back(linked(name, kTensor).tensor);
    op.check();
    graph.operations = {op};
  }

  void finalizeConvolution(const ConvolutionNames &names) {
    const GraphTensor &x = linked(names.x, kTensor).tensor, &w = linked(names.w, kTensor).tensor,
                      &y = linked(names.y, kTensor).tensor;
    const Descriptor &window = linked(names.window, kWindow);
    const std::vector<int64_t> &padding = window.attributes.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    const bool isDouble = x.type == CUDNN_DATA_DOUBLE;
    const int64_t one = isDouble ? std::bit_cast<int64_t>(1.0) : std::bit_cast<int32_t>(1.0F);
    require(value(names.alpha) == one && value(names.beta) == 0 &&
                window.value(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
                window.attributes.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == padding,
            kUnsupported, "only an unscaled cross-correlation with even padding is simulated");
    require(window.value(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) ==
                (isDouble ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
            kUnsupported, "the compute type does not go with the data");
    auto strided = [](const char *name, const GraphTensor &tensor) {
      return StridedTensor{name, elementOf(tensor.type), tensor.sizes, tensor.strides};
    };
    graph.operations = {{kind, {x, w}, y}};
    graph.convolution = {names.result,
                         strided("x", x),
                         strided("w", w),
                         strided("y", y),
                         padding,
                         window.attributes.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                         window.attributes.at(CUDNN_ATTR_CONVOLUTION_DILATIONS)};
    graph.convolution->check();
  }

  void finalizeGraph() {
    Libraries::get(std::bit_cast<cudnnHandle_t>(value(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)));
    if (attributes[CUDNN_ATTR_OPERATIONGRAPH_OPS].size() == 1) {
      graph = finalized(value(CUDNN_ATTR_OPERATIONGRAPH_OPS),
                        {kForward, kInputGradient, kWeightGradient})
                  .graph;
      return;
    }
    std::set<int64_t> results;
    for (int64_t handle : attributes[CUDNN_ATTR_OPERATIONGRAPH_OPS]) {
      const Operation &op = graph.operations.emplace_back(
          finalized(handle, {kMap, kReduce, kMultiply, kReshape}).graph.operations.front());
      for (const GraphTensor &operand : op.operands)
        require(!operand.isVirtual || results.contains(operand.id), kBad,
                "nothing before computes the virtual tensor {}", operand.id);
      require(results.insert(op.result.id).second, kBad, "tensor {} is set twice", op.result.id);
    }
  }

  void finalize() {
    for (const auto &[name, rule] : rules())
      require(rule.owner != kind || rule.isOptional || attributes.contains(name), kBad,
              "attribute {} is not set", +name);
    if (kind == kTensor) {
      finalizeTensor();
    } else if (kind == kMap) {
      constexpr auto kOne = std::bit_cast<int32_t>(1.0F);
      require(value(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, kOne) == kOne &&
                  value(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, kOne) == kOne,
              kUnsupported, "scaled operands are not simulated");
      const Descriptor &function =
          linked(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
      finalizeOperation({CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                         CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
                        CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
                        function.value(CUDNN_ATTR_POINTWISE_MODE),
                        function.value(CUDNN_ATTR_POINTWISE_AXIS, -1));
    } else if (kind == kReduce) {
      finalizeOperation(
          {CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
          linked(CUDNN_ATTR_OPERATION_REDUCTION_DESC, CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
              .value(CUDNN_ATTR_REDUCTION_OPERATOR));
    } else if (kind == kMultiply) {
      linked(CUDNN_ATTR_OPERATION_MATMUL_DESC, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
      finalizeOperation({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
                        CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    } else if (kind == kReshape) {
      finalizeOperation({CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    } else if (const auto *names = std::ranges::find(kConvolutions, kind, &ConvolutionNames::kind);
               names != kConvolutions.end()) {
      finalizeConvolution(*names);
    } else if (kind == kGraph) {
      finalizeGraph();
    } else if (kind == kHeuristic) {
      graph = linked(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kGraph).graph;
      require(graph.convolution || graph.isAttention(), kUnsupported, "");
    } else if (kind == kPlan) {
      gpu().checkContext();
      checkNoCaptureForbids();
      const Descriptor &chosen =
          linked(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      graph = chosen.graph;
      isDeterministic = chosen.isDeterministic;
    }
    isFinal = true;
  }

  /// Makes a descriptor of the caller's stand for an engine of this one's graph.
  void describeEngine(cudnnBackendDescriptor_t handle, Kind expected, bool deterministic) const {
    Descriptor &engine = Descriptors::get(handle);
    require(engine.kind == expected, kBad, "a descriptor to be filled is of the wrong kind");
    engine = {.kind = expected, .isFinal = true, .graph = graph, .isDeterministic = deterministic};
  }

  Kind kind;
  bool isFinal = false;
  /// Every value is widened to 64 bits.
  std::map<Name, std::vector<int64_t>> attributes;
  GraphTensor tensor;
  OperationGraph graph;
  bool isDeterministic = true;
};

size_t bytesOf(Type type) {
  if (type == CUDNN_TYPE_BOOLEAN)
    return sizeof(bool);
  const bool isWide = type == CUDNN_TYPE_INT64 || type == kLink || type == CUDNN_TYPE_HANDLE ||
                      type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_DOUBLE;
  return isWide ? sizeof(int64_t) : sizeof(int);
}

} // namespace

cudnnStatus_t cudnnBackendCreateDescriptor(Kind kind, cudnnBackendDescriptor_t *descriptor) {
  return call(__func__, [&] { *descriptor = Descriptors::add({kind}); });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return call(__func__, [&] { Descriptors::remove(descriptor); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, Name name, Type type,
                                       int64_t count, const void *values) {
  return call(__func__, [&] {
    Descriptor &descriptor = Descriptors::get(handle);
    // The frontend asks for an engine by its number where it knows better than the heuristic.
    require(descriptor.kind != kEngine, kUnsupported, "");
    require(rules().contains(name), kUnsupported, "attribute {} is not simulated", +name);
    const Rule &rule = rules().at(name);
    const bool fits =
        rule.type == type || (rule.type == CUDNN_TYPE_FLOAT && type == CUDNN_TYPE_DOUBLE);
    require(!descriptor.isFinal && rule.owner == descriptor.kind && fits && count > 0, kBad,
            "attribute {} cannot be set here, now or in type {}", +name, +type);
    std::vector<int64_t> &stored = descriptor.attributes[name] = std::vector<int64_t>(count);
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(&stored[i], static_cast<const char *>(values) + i * bytesOf(type), bytesOf(type));
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return call(__func__, [&] { Descriptors::get(descriptor).finalize(); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, Name name, Type type,
                                       int64_t room, int64_t *count, void *values) {
  return call(__func__, [&] {
    auto source = [&](Kind kind, Type expected) -> const Descriptor & {
      require(type == expected, kBad, "attribute {} is not of type {}", +name, +type);
      return Descriptor::finalized(std::bit_cast<int64_t>(handle), {kind});
    };
    auto *descriptors = static_cast<cudnnBackendDescriptor_t *>(values);
    int64_t unwanted = 0;
    count = count != nullptr ? count : &unwanted;
    *count = 1;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
      const Descriptor &ranking = source(kHeuristic, kLink);
      const int64_t engines = ranking.graph.convolution ? 3 : 2;
      *count = room == 0 ? engines : std::min(room, engines);
      for (int64_t i = 0; i < std::min(room, *count); ++i)
        ranking.describeEngine(descriptors[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                               i > 0 && ranking.graph.isDeterministic());
      if (std::min(room, *count) == 3)
        Descriptors::get(descriptors[2]).graph.convolution->usesTensorCores = false;
      return;
    }
    if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE || name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES) {
      *count = 0;
      return;
    }
    if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
      const Descriptor &engine = source(kEngine, CUDNN_TYPE_NUMERICAL_NOTE);
      std::vector<cudnnBackendNumericalNote_t> notes;
      if (!engine.graph.convolution || engine.graph.convolution->usesTensorCores)
        notes.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
      if (!engine.isDeterministic)
        notes.push_back(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
      *count = std::ssize(notes);
      if (values != nullptr)
        std::copy_n(notes.begin(), std::min(room, *count),
                    static_cast<cudnnBackendNumericalNote_t *>(values));
      return;
    }
    // Without a place for the values, the caller only asks how many there are.
    if (values == nullptr)
      return;
    require(room > 0, kBad, "there is no room for attribute {}", +name);
    if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
      const Descriptor &chosen = source(kConfiguration, kLink);
      chosen.describeEngine(*descriptors, kEngine, chosen.isDeterministic);
    } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) {
      *static_cast<int64_t *>(values) = source(kEngine, CUDNN_TYPE_INT64).isDeterministic ? 1 : 0;
    } else if (name == CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED) {
      source(kConfiguration, CUDNN_TYPE_INT32);
      *static_cast<int32_t *>(values) = 0;
    } else {
      const bool isOfPlan = name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE;
      require(isOfPlan || name == CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, kUnsupported,
              "attribute {} is not simulated", +name);
      *static_cast<int64_t *>(values) =
          source(isOfPlan ? kPlan : kConfiguration, CUDNN_TYPE_INT64).graph.workspaceBytes();
    }
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t library, cudnnBackendDescriptor_t planHandle,
                                  cudnnBackendDescriptor_t packHandle) {
  return call(__func__, [&] {
    gpu().checkContext();
    const Descriptor &plan = Descriptor::finalized(std::bit_cast<int64_t>(planHandle), {kPlan});
    const Descriptor &pack = Descriptor::finalized(std::bit_cast<int64_t>(packHandle), {kPack});
    const std::vector<int64_t> &ids = pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const std::vector<int64_t> &data = pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    const std::map<int64_t, GraphTensor> tensors = plan.graph.boundTensors();
    require(ids.size() == data.size() && ids.size() == tensors.size(), kBad,
            "the graph needs {} pointers", tensors.size());

    std::map<int64_t, uint64_t> addresses;
    std::map<int64_t, double> numbers;
    for (const auto &[id, tensor] : tensors) {
      const size_t place = std::ranges::find(ids, id) - ids.begin();
      require(place < ids.size() && data[place] != 0, kBad, "tensor {} has no pointer", id);
      require(tensor.isByValue || data[place] % tensor.alignment == 0, kBad,
              "tensor {} is misaligned", id);
      if (tensor.isByValue && tensor.type == CUDNN_DATA_INT32)
        numbers[id] = *std::bit_cast<const int32_t *>(data[place]);
      else if (tensor.isByValue)
        numbers[id] = *std::bit_cast<const float *>(data[place]);
      else
        addresses[id] = data[place];
    }
    const Range scratch = {static_cast<uint64_t>(pack.value(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)),
                           static_cast<uint64_t>(plan.graph.workspaceBytes())};
    OperationGraph graph = plan.graph;
    if (const Operation &op = graph.operations.front(); graph.convolution)
      graph.convolution->bind(addresses[op.operands[0].id], addresses[op.operands[1].id],
                              addresses[op.result.id], scratch);
    Stream::get(Libraries::get(library).stream)
        .enqueue([graph, isExact = plan.isDeterministic, addresses, numbers, scratch] {
          useWorkspace(scratch);
          if (graph.convolution)
            graph.convolution->run(isExact);
          else
            graph.run(addresses, numbers, isExact);
          return true;
        });
  });
}
