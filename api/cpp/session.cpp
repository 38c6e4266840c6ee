// dtc::Session: a Run whose loop and batches are the caller's.
#include "api/cpp/errors.h"
#include "api/cpp/ranks.h"
#include "formats/plan/element_types.h"
#include "formats/plan/programs.h"
#include "runtime/run/migration.h"
#include "runtime/run/run.h"

#include <algorithm>

namespace dtc {
namespace {

struct SessionOptions : RunOptions {
  std::optional<int64_t> stepsPerEpoch;
};

SessionOptions checked(SessionOptions options, const std::string &plan) {
  constexpr int kMaxThreads = 4096;
  constexpr int64_t kMaxSteps = int64_t{1} << 31;
  if (options.threads && (*options.threads < 1 || *options.threads > kMaxThreads))
    throw InputError("Options::threads: expected 1 to {}, but found {}", kMaxThreads,
                     *options.threads);
  if (const int64_t steps = options.stepsPerEpoch.value_or(1); steps < 1 || steps > kMaxSteps)
    throw InputError("Options::stepsPerEpoch: expected 1 to {}, but found {}", kMaxSteps, steps);
  if (options.resume && options.out.empty())
    throw InputError("Options::resume: needs Options::out, the folder to resume from");
  options.plan = plan;
  return options;
}

Settings settingsOf(const fb::PlanT &plan, const RunOptions &options) {
  const Recipe given = Settings::of(plan, options.plan, options.overrides).recipe;
  for (const std::string &key : given.keysDifferingFrom(Recipe::parse(plan.recipe, options.plan)))
    if (given.useOf(key) == KeyUse::Loop)
      throw given.error(key, "a session does not use this key, since the loop is its caller's");
  return Settings::of(plan, options);
}

bool countsEpochs(const fb::ProgramT &program) {
  return std::ranges::any_of(program.scalars, [](const auto &scalar) {
    return scalar->name == "steps_per_epoch" || scalar->name == "batch_index";
  });
}

Tensor toDoubles(const HostTensor &tensor) {
  std::vector<double> values(tensor.spec.elements());
  convertElements(tensor.spec.dtype, tensor.bytes.data(), DType::F64, values.data(),
                  std::ssize(values));
  return {tensor.spec.shape, std::move(values)};
}

} // namespace

inline namespace v1 {

using api::translatingErrors;

struct Options::Fields : SessionOptions {};

Options::Options() : fields_(std::make_unique<Fields>()) {}
Options::Options(const Options &other) : fields_(std::make_unique<Fields>(*other.fields_)) {}
Options::~Options() = default;

Options &Options::operator=(const Options &other) {
  if (this != &other)
    *fields_ = *other.fields_;
  return *this;
}

Options &Options::set(const std::string &assignment) {
  fields_->overrides.push_back(assignment);
  return *this;
}

Options &Options::threads(int count) {
  fields_->threads = count;
  return *this;
}

Options &Options::out(const std::string &run) {
  fields_->out = run;
  return *this;
}

Options &Options::resume(bool enabled) {
  fields_->resume = enabled;
  return *this;
}

Options &Options::acceptModel() {
  fields_->accept = {"model"};
  return *this;
}

Options &Options::from(const std::string &source) {
  fields_->from = source;
  return *this;
}

Options &Options::stepsPerEpoch(int64_t steps) {
  fields_->stepsPerEpoch = steps;
  return *this;
}

class Session::State {
  SoloGroup solo_;
  Group &ranks_;
  OpenedPlan opened_;
  const fb::PlanT &plan_ = opened_.plan;

public:
  explicit State(const SessionOptions &options)
      : ranks_(api::ranksFor(options.plan, solo_)), opened_(openPlan(options, ranks_)),
        run(plan_, options, settingsOf(plan_, options), ranks_) {
    if (opened_.warning)
      warn(*opened_.warning);
    for (const std::string &warning : run.begin(run.load({dataOrder(options.stepsPerEpoch)})))
      warn(warning);
  }

  const fb::ProgramT &training() const { return trainingProgram(plan_); }

  ArrayBatches batchesFor(const fb::ProgramT &program, const Batch &batch) {
    std::map<std::string, HostArray> arrays;
    for (const auto &[name, array] : batch.arrays())
      arrays[name] = {convertElementType<DType>(array.type), array.data,
                      static_cast<int64_t>(array.count)};
    return {program, run.executor().mesh(), run.ranks().rank(), arrays};
  }

  ArrayBatches evaluationBatches(const Batch &examples) {
    if (!evaluationProgram(plan_))
      throw InputError("{}: the plan was compiled with nothing to evaluate; set eval.batch_size, "
                       "and compile it again",
                       run.options().plan);
    return batchesFor(*evaluationProgram(plan_), examples);
  }

  void warn(const std::string &text) const {
    if (run.ranks().rank() == 0)
      fmt::print(stderr, "warning: {}\n", text);
  }

  Run run;

private:
  DataOrder dataOrder(std::optional<int64_t> stepsPerEpoch) const {
    const Recipe::Train &train = run.recipe().train;
    if (!train.length)
      throw train.error("train.steps", "missing; give train.steps or train.epochs");
    if (!stepsPerEpoch && (train.length->inEpochs || countsEpochs(training())))
      throw InputError("{}: its length, its schedule or its model counts in epochs; say how long "
                       "one is with Options::stepsPerEpoch",
                       run.options().plan);
    return {.seed = run.recipe().seed,
            .batchSize = training().batch_size,
            .examples = stepsPerEpoch.value_or(1) * training().batch_size};
  }
};

Session::Session(const std::string &plan, const Options &options)
    : state_(translatingErrors(
          [&] { return std::make_unique<State>(checked(*options.fields_, plan)); })) {}

Session::Session(Session &&other) noexcept = default;
Session &Session::operator=(Session &&other) noexcept = default;
Session::~Session() = default;

int Session::rank() const { return state_->run.ranks().rank(); }
int Session::ranks() const { return state_->run.ranks().size(); }
int64_t Session::batchSize() const { return state_->training().batch_size; }
int64_t Session::stepsDone() const { return state_->run.progress().step; }
int64_t Session::totalSteps() const { return state_->run.progress().totalSteps; }

std::vector<Input> Session::inputs() const {
  std::vector<Input> inputs;
  for (const auto &input : state_->training().inputs)
    inputs.push_back({input->name,
                      convertElementType<ElementType>(input->dtype),
                      {input->shape.begin() + 1, input->shape.end()}});
  return inputs;
}

MetricValues Session::step(const Batch &batch) {
  return translatingErrors([&] {
    ArrayBatches batches = state_->batchesFor(state_->training(), batch);
    if (batches.examples() != batchSize())
      throw InputError("batch: it has {} examples, but a step takes {}", batches.examples(),
                       batchSize());
    const StepReport report = state_->run.step(batches);
    for (const StepReport::Warning &warning : report.warnings)
      state_->warn(warning.text);
    MetricValues metrics(report.metrics.begin(), report.metrics.end());
    if (report.isSkipped)
      metrics["skipped"] = 1;
    return metrics;
  });
}

MetricValues Session::evaluate(const Batch &examples) {
  return translatingErrors([&] {
    ArrayBatches batches = state_->evaluationBatches(examples);
    const Metrics metrics = state_->run.evaluate(batches).value();
    return MetricValues(metrics.begin(), metrics.end());
  });
}

std::map<std::string, Tensor> Session::predict(const Batch &examples) {
  return translatingErrors([&] {
    ArrayBatches batches = state_->evaluationBatches(examples);
    std::map<std::string, Tensor> tensors;
    for (const auto &[name, tensor] : state_->run.predict(batches))
      tensors[name] = toDoubles(tensor);
    return tensors;
  });
}

void Session::setHyperparameter(const std::string &key, double value) {
  translatingErrors([&] { state_->run.setHyperparameter(key, value); });
}

Tensor Session::read(const std::string &name) const {
  return translatingErrors([&] { return toDoubles(state_->run.read(name)); });
}

std::string Session::save() {
  return translatingErrors([&] {
    if (state_->run.options().out.empty())
      throw InputError("Session::save: needs Options::out, the folder to save in");
    return state_->run.save();
  });
}

} // namespace v1
} // namespace dtc
