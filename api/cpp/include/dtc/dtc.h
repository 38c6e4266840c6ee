// dtc for C++ programs: compile a recipe, and train the plan on the program's own batches.
//
// Programs that were built against this header keep working with later releases: declarations are
// only ever added. It needs C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace dtc {
inline namespace v1 {

/// Of the library that is loaded, such as "0.1.0".
std::string version();

/// Every function reports failure with this. The message is the one that a command would print.
class Error : public std::runtime_error {
public:
  Error(const std::string &message, bool isBadInput);
  ~Error() override;

  /// Whether a file or an argument was wrong, as opposed to the work having failed.
  bool isBadInput() const { return isBadInput_; }

private:
  bool isBadInput_;
};

/// Does what `dtc compile RECIPE -o PLAN` does, in a process of its own. Each override is
/// "KEY=VALUE", as for --set.
void compile(const std::string &recipe, const std::string &plan,
             const std::vector<std::string> &overrides = {});

enum class ElementType : std::uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

/// One of the model's inputs.
struct Input {
  std::string name;
  ElementType type = ElementType::F32;
  /// Of one example.
  std::vector<std::int64_t> shape;
};

/// A tensor's elements in row-major order.
struct Tensor {
  std::vector<std::int64_t> shape;
  std::vector<double> values;
};

using MetricValues = std::map<std::string, double>;

/// Examples, as one row-major array for each input. It refers to the arrays and copies nothing.
class Batch {
public:
  struct Array {
    ElementType type = ElementType::F32;
    const void *data = nullptr;
    /// Of elements, in all examples together.
    std::size_t count = 0;
  };

  /// Replaces any array that `input` had.
  Batch &set(const std::string &input, Array array) {
    arrays_[input] = array;
    return *this;
  }
  template <typename T>
  Batch &set(const std::string &input, const T *data, std::size_t count) {
    return set(input, {typeOf<T>(), data, count});
  }
  template <typename T>
  Batch &set(const std::string &input, const std::vector<T> &values) {
    return set(input, values.data(), values.size());
  }
  /// A temporary would be gone before it is read.
  template <typename T>
  Batch &set(const std::string &input, std::vector<T> &&values) = delete;

  const std::map<std::string, Array> &arrays() const { return arrays_; }

private:
  template <typename T>
  static constexpr ElementType typeOf() {
    if constexpr (std::is_same_v<T, bool>) {
      return ElementType::Bool;
    } else if constexpr (std::is_same_v<T, std::uint8_t>) {
      return ElementType::U8;
    } else if constexpr (std::is_same_v<T, float>) {
      return ElementType::F32;
    } else if constexpr (std::is_same_v<T, double>) {
      return ElementType::F64;
    } else {
      static_assert(std::is_integral_v<T> && std::is_signed_v<T>, "dtc has no such element type");
      return sizeof(T) == 1   ? ElementType::I8
             : sizeof(T) == 2 ? ElementType::I16
             : sizeof(T) == 4 ? ElementType::I32
                              : ElementType::I64;
    }
  }

  std::map<std::string, Array> arrays_;
};

/// How a session starts. Most are named after the flags of dtc-run.
class Options {
public:
  Options();
  Options(const Options &other);
  Options &operator=(const Options &other);
  ~Options();

  /// "KEY=VALUE", for a key of the recipe that needs no recompile.
  Options &set(const std::string &assignment);
  /// For this rank. By default the ranks of a host share its cores.
  Options &threads(int count);
  /// The run's folder, in which `Session::save` puts checkpoints.
  Options &out(const std::string &run);
  /// Continues from the newest checkpoint in `out`, or from the start if it has none.
  Options &resume(bool enabled = true);
  /// Resumes or starts `from` a run even though the model's files have changed, like `--accept
  /// model`.
  Options &acceptModel();
  /// Starts from the state of "RUN", "RUN:STEP" or "RUN:best".
  Options &from(const std::string &source);
  /// Needed if the recipe counts in epochs.
  Options &stepsPerEpoch(std::int64_t steps);

private:
  friend class Session;
  struct Fields;
  std::unique_ptr<Fields> fields_;
};

/// A plan and its state on one rank, for one thread at a time.
///
/// For a plan with several ranks, mpirun or srun starts the program once for each. They all make
/// the same calls with the same batches, and get the same results.
class Session {
public:
  /// A plan holds machine code: open only those that you would trust as programs.
  explicit Session(const std::string &plan, const Options &options = {});
  Session(Session &&other) noexcept;
  Session &operator=(Session &&other) noexcept;
  ~Session();

  int rank() const;
  int ranks() const;
  /// Those that training reads.
  std::vector<Input> inputs() const;
  /// The examples in one step, over all ranks.
  std::int64_t batchSize() const;
  std::int64_t stepsDone() const;
  /// The length of the run, which the schedule spans.
  std::int64_t totalSteps() const;

  /// Trains on `batchSize()` examples, and returns "loss", "lr" and the model's metrics. After an
  /// error about the batch, nothing has changed.
  MetricValues step(const Batch &batch);
  /// The loss and the metrics of any number of examples.
  MetricValues evaluate(const Batch &examples);
  /// The tensors that `eval.outputs` names, with a row for each of any number of examples.
  std::map<std::string, Tensor> predict(const Batch &examples);

  /// Changes a number such as "optimizer.lr" for the steps to come.
  void setHyperparameter(const std::string &key, double value);
  /// A parameter or a buffer, whole, by the model's name for it.
  Tensor read(const std::string &name) const;
  /// Writes a checkpoint into `Options::out`, and returns its folder.
  std::string save();

private:
  class State;
  std::unique_ptr<State> state_;
};

} // namespace v1
} // namespace dtc
