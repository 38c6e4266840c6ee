#include "runtime/run/filler_rows.h"

#include "formats/plan/output_names.h"

#include <algorithm>
#include <cmath>

namespace dtc {
namespace {

/// The last batch of a set as a set of its own, with a chosen filler.
class LastBatch final : public BatchSource {
public:
  LastBatch(BatchSource &set, std::optional<int64_t> filler) : set_(set), filler_(filler) {}

  const fb::ProgramT &program() const override { return set_.program(); }
  int64_t examples() const override { return set_.examples() % program().batch_size; }
  void prepare(int64_t batch) override { prepareFilled(batch, filler_); }
  void prepareFilled(int64_t /*batch*/, std::optional<int64_t> filler) override {
    set_.prepareFilled(number(), filler);
  }
  void load(size_t input, std::byte *part) override { set_.load(input, part); }
  std::optional<std::string> placeOfRow(int64_t /*batch*/, int64_t row,
                                        const std::string &input) const override {
    return set_.placeOfRow(number(), row, input);
  }
  std::string placeOfBatch(int64_t step) const override { return set_.placeOfBatch(step); }

private:
  int64_t number() const { return set_.examples() / program().batch_size; }

  BatchSource &set_;
  std::optional<int64_t> filler_;
};

/// Compares the first `count` elements by the norm of their difference. A row may move to another
/// place within a product, and then be rounded otherwise.
bool areClose(const std::vector<double> &a, const std::vector<double> &b, size_t count,
              double tolerance) {
  double error = 0, size = 0;
  for (size_t i = 0; i < count; ++i) {
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      error += (a[i] - b[i]) * (a[i] - b[i]);
      size += a[i] * a[i];
    } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      return false;
    }
  }
  return error <= tolerance * tolerance * size;
}

int64_t largestDivisor(int64_t number, int64_t most) {
  int64_t divisor = std::min(number, most);
  while (number % divisor != 0)
    --divisor;
  return divisor;
}

} // namespace

void requireHarmlessFiller(BatchSource &batches, const Recipe &recipe, int64_t trials,
                           FunctionRef<Outputs(BatchSource &)> runAlone) {
  const fb::ProgramT &program = batches.program();
  const int64_t examples = batches.examples(), rows = examples % program.batch_size;
  if (program.mixes_rows.empty() || rows == 0)
    return;
  auto runWith = [&](std::optional<int64_t> filler) {
    LastBatch last(batches, filler);
    return runAlone(last);
  };
  const double tolerance = recipe.train.precision == "f32" ? 1e-5 : 1e-3;
  const Outputs first = runWith(0);
  trials = std::max<int64_t>(std::min(trials, examples), 2);
  for (int64_t trial = 1; trial < trials; ++trial) {
    // A set of one example has no other to offer, so zeros stand in.
    const Outputs other =
        runWith(examples > 1 ? std::optional(trial * (examples - 1) / (trials - 1)) : std::nullopt);
    for (size_t i = 0; i < first.size(); ++i) {
      const std::string &name = program.outputs[i]->name;
      const bool isRows = name.starts_with(kRowsPrefix);
      const size_t real = isRows ? first[i].size() / program.batch_size * rows : first[i].size();
      if (!areClose(first[i], other[i], real, tolerance))
        throw BadBatch(
            "{}: this mixes the rows of a batch, so that '{}' depends on the rows that fill "
            "up the last batch of the {} examples; set eval.batch_size to a divisor of {}, "
            "such as {}",
            program.mixes_rows, isRows ? name.substr(name.find('/', kRowsPrefix.size()) + 1) : name,
            examples, examples, largestDivisor(examples, program.batch_size));
    }
  }
}

} // namespace dtc
