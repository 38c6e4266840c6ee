#include "api/cpp/errors.h"
#include "api/cpp/own_loop.h"

namespace dtc {
inline namespace v1 {

using api::translatingErrors;

struct Options::Fields : api::OwnLoop::Options {};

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

class Session::State : public api::OwnLoop {
  using OwnLoop::OwnLoop;
};

Session::Session(const std::string &plan, const Options &options)
    : state_(translatingErrors([&] { return std::make_unique<State>(plan, *options.fields_); })) {}

Session::Session(Session &&other) noexcept = default;
Session &Session::operator=(Session &&other) noexcept = default;
Session::~Session() = default;

int Session::rank() const { return state_->ranks().rank(); }
int Session::ranks() const { return state_->ranks().size(); }
int64_t Session::batchSize() const { return state_->plan().train->batch_size; }
int64_t Session::stepsDone() const { return state_->progress().step; }
int64_t Session::totalSteps() const { return state_->progress().totalSteps; }

std::vector<Input> Session::inputs() const {
  std::vector<Input> inputs;
  for (const auto &input : state_->plan().train->inputs)
    inputs.push_back({input->name,
                      static_cast<ElementType>(input->dtype),
                      {input->shape.begin() + 1, input->shape.end()}});
  return inputs;
}

MetricValues Session::step(const Batch &batch) {
  return translatingErrors([&] { return state_->step(batch); });
}

MetricValues Session::evaluate(const Batch &examples) {
  return translatingErrors([&] { return state_->evaluate(examples); });
}

std::map<std::string, Tensor> Session::predict(const Batch &examples) {
  return translatingErrors([&] { return state_->predict(examples); });
}

void Session::setHyperparameter(const std::string &key, double value) {
  translatingErrors([&] { state_->setHyperparameter(key, value); });
}

Tensor Session::read(const std::string &name) const {
  return translatingErrors([&] { return state_->read(name); });
}

std::string Session::save() {
  return translatingErrors([&] { return state_->save(); });
}

} // namespace v1
} // namespace dtc
