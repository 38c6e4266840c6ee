#include "runtime/run/step_report.h"

#include "formats/plan/output_names.h"

#include <fmt/format.h>
#include <sstream>

namespace dtc {
namespace {

std::string choose(const std::string &choices, double value) {
  std::istringstream stream(choices);
  int number = 0;
  for (std::string choice; std::getline(stream, choice, '|');)
    if (++number == value)
      return choice;
  return fmt::to_string(value);
}

std::string messageOf(std::string_view pattern, double value) {
  std::string text;
  while (true) {
    const size_t open = pattern.find('{'), close = pattern.find('}', open);
    if (close == std::string_view::npos)
      return text + std::string(pattern);
    text += pattern.substr(0, open);
    text += choose(std::string(pattern.substr(open + 1, close - open - 1)), value);
    pattern.remove_prefix(close + 1);
  }
}

} // namespace

StepReport StepReport::of(int64_t step, const fb::ProgramT &train,
                          const std::vector<std::vector<double>> &outputs) {
  StepReport report{step};
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string &name = train.outputs[i]->name;
    const double value = outputs[i].front();
    if (name == "skipped") {
      report.isSkipped = value != 0;
    } else if (name.starts_with(kWarningPrefix)) {
      if (value != 0)
        report.warnings.push_back({name, messageOf(name.substr(kWarningPrefix.size()), value)});
    } else if (name.starts_with(kFailurePrefix)) {
      if (value != 0 && !report.failure)
        report.failure = messageOf(name.substr(kFailurePrefix.size()), value);
    } else {
      report.metrics.emplace_back(name, value);
    }
  }
  // They are about an update that was not made.
  if (report.isSkipped) {
    report.warnings.clear();
    report.failure.reset();
  }
  return report;
}

} // namespace dtc
