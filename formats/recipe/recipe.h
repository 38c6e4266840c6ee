// A training job as its user describes it. docs/recipe.md gives the meaning of each key.
#pragma once

#include "formats/recipe/setting.h"
#include "support/error.h"
#include "support/tensor_spec.h"

#include <memory>

namespace dtc {

struct DataOptions;

/// "Every so many steps", or epochs.
struct Interval {
  int64_t count = 1;
  bool inEpochs = false;

  int64_t steps(int64_t stepsPerEpoch) const;
};

/// How names in a file of weights map to the model's. The nth `*` of each glob is the same text.
struct WeightRule {
  /// Several, exactly when `concat` is set.
  std::vector<std::string> from;
  /// Several, exactly when `split` is set. None, for a rule that drops tensors.
  std::vector<std::string> to;
  std::optional<int64_t> concat;
  std::optional<int64_t> split;
  bool transpose = false;
};

/// Says along which dimension the parameters that it matches are split.
struct SplitRule {
  std::vector<std::string> match;
  /// Absent: they are not split. It counts from the end if negative.
  std::optional<int64_t> dim;
  /// "tensor", "expert" or "data".
  std::string axis = "tensor";
};

/// Whether `path` ends in `extension`, such as ".dt", in capitals or not.
bool hasExtension(std::string_view path, std::string_view extension);

/// The keys of a recipe as values that know where they were written. A recipe and each of its
/// tables is one of these, so that a part which gets only one table can still say in an error which
/// file, line and key are wrong. Keys are dotted and complete, such as "optimizer.groups.1.lr".
class RecipeKeys {
public:
  /// Null if the key is absent.
  const Setting *find(std::string_view key) const { return settings->find(key); }
  /// Likewise for a number, such as "optimizer.betas.0". Empty if the key is absent, as it is when
  /// the optimizer's own default holds. Throws if the value is not a number.
  std::optional<double> number(std::string_view key) const;
  /// Where the key, or else the nearest table around it, was set: "file:line:column" or "--set".
  const std::string &origin(std::string_view key) const;
  /// The error "ORIGIN: KEY: cause", to be thrown.
  InputError error(std::string_view key, std::string_view cause) const;

private:
  friend class Recipe;
  std::shared_ptr<const Setting> settings = std::make_shared<Setting>();
};

/// Who reads a key, and so when it can still be changed. Each table's reader says this of its keys.
enum class KeyUse : uint8_t {
  /// The compiler. Another value needs another plan, unless the plan has it as a hyperparameter.
  Compiled,
  /// Any run of a plan, when it starts.
  Run,
  /// Only dtc's own training loop, so it means nothing to a program that has its own.
  Loop,
};
/// By key. A key without an entry is used as the table around it is, and by default compiled in.
using KeyUses = std::map<std::string, KeyUse, std::less<>>;

/// A checked recipe. Its paths are absolute, and empty when absent.
class Recipe : public RecipeKeys {
public:
  /// Reads a TOML file, or takes a `.dt` or `.pt2` file as `model.source` of an otherwise empty
  /// recipe. Each override is "KEY=VALUE".
  static Recipe load(const std::string &path, const std::vector<std::string> &overrides = {});
  /// Reads `text` as if it were the contents of the file `path`.
  static Recipe parse(std::string_view text, const std::string &path,
                      const std::vector<std::string> &overrides = {});
  /// The two halves of `load`: the values that a file states, and the recipe that they make.
  static Setting read(const std::string &path);
  static Recipe resolve(Setting settings, const std::string &path,
                        const std::vector<std::string> &overrides);

  /// This recipe with further overrides. The other keys keep their origins.
  Recipe with(const std::vector<std::string> &further) const;

  /// The recipe with its overrides, defaults and absolute paths. It parses to an equal recipe.
  std::string toToml() const { return printToml(*settings); }
  /// The keys whose values differ, down to the elements of lists: "optimizer.betas.0".
  std::vector<std::string> keysDifferingFrom(const Recipe &other) const {
    return differingKeys(*settings, *other.settings);
  }
  KeyUse useOf(std::string_view key) const;
  /// The files of code that it names, by key: the model's, and a user's own optimizer or schedule.
  std::map<std::string, std::string> sourceFiles() const;
  /// Throws unless the recipe has what training needs beyond compiling: data and a length.
  void checkRunnable() const;

  /// As TOML, before overrides and defaults.
  std::string written;
  /// "KEY=VALUE", with absolute paths, so that they mean the same in any folder.
  std::vector<std::string> overrides;

  int64_t seed = 0;
  /// "cpu" or "cpu:ARCHITECTURE".
  std::string target = "cpu";

  struct Model : RecipeKeys {
    std::string source;
    std::string evalSource;
    Setting::Table args;
    std::string weights;
    std::vector<WeightRule> weightRules;
    std::vector<std::string> fresh;
    std::vector<std::string> frozen;
    /// If present, all other parameters are frozen.
    std::optional<std::vector<std::string>> trainable;
  } model;

  struct Data : RecipeKeys {
    std::string format = "arrays";
    std::string train;
    std::string validation;
    /// Instead of `validation`: the part of `train` that is held out.
    std::optional<double> validationFraction;
    std::string test;
    int64_t batchSize = 32;
    bool shuffle = true;
    /// The type of one example, by model input.
    std::map<std::string, TensorSpec> shapes;
    /// The format's field for each model input that does not share its name.
    std::map<std::string, std::string> inputs;
    /// The keys for readers and transforms, which data_options.h defines.
    std::shared_ptr<const DataOptions> options;

    bool validates() const { return !validation.empty() || validationFraction; }
    std::string fieldOf(const std::string &input) const;
  } data;

  struct Train : RecipeKeys {
    /// `steps` or `epochs`; present once checkRunnable has passed.
    std::optional<Interval> length;
    std::optional<double> clipGradNorm;
    /// Micro-batches per step, if the recipe says.
    std::optional<int64_t> accumulate;
    /// "f32", "tf32", "bf16" or "f16".
    std::string precision = "f32";
    /// Globs over the class names and the paths of modules that mixed precision leaves alone.
    std::vector<std::string> keepF32;
    bool fusedAttention = true;
    bool deterministic = true;
    /// Takes effect under "f16".
    struct LossScale {
      double initScale = 65536;
      double growthFactor = 2;
      double backoffFactor = 0.5;
      int64_t growthInterval = 2000;
    } lossScale;
  } train;

  /// Here and in `schedule`, the definition that `name` picks decides which `keys` are valid.
  struct Optimizer : RecipeKeys {
    struct Group {
      std::vector<std::string> match;
      Setting::Table keys;
    };
    std::string name = "adamw";
    std::string source;
    Setting::Table keys;
    std::vector<Group> groups;
  } optimizer;

  struct Preconditioner : RecipeKeys {
    /// Empty if there is none.
    std::string name;
    std::string source;
    /// Globs over the class names and the paths of modules.
    std::vector<std::string> skipLayers;
    bool includeLstm = false;
    Setting::Table keys;
  } preconditioner;

  struct Schedule : RecipeKeys {
    std::string name = "constant";
    std::string source;
    /// The step after which the schedule begins.
    int64_t restartAfter = 0;
    Setting::Table keys;
  } schedule;

  struct Parallel : RecipeKeys {
    int64_t data = 1;
    int64_t zero = 0;
    /// Absent: `data`. It and `expert` divide `data`.
    std::optional<int64_t> shardRanks;
    int64_t tensor = 1;
    int64_t expert = 1;
    std::vector<SplitRule> split;
    /// "none", "f16" or "bf16".
    std::string gradientCompression = "none";
    double gradientPredivideFactor = 1;

    int64_t ranks() const { return data * tensor; }
  } parallel;

  struct Memory : RecipeKeys {
    bool recomputeAll = false;
    bool recomputeAuto = false;
    /// Globs over the class names and the paths of modules.
    std::vector<std::string> recompute;
    /// For some of those globs: into how many stretches all that it matches is cut.
    std::map<std::string, int64_t> recomputeChunks;
    /// How much "auto" recomputes, from 0 to 1, if the recipe says.
    std::optional<double> recomputeLevel;
    bool offloadOptimizer = false;
    bool offloadParameters = false;
    bool offloadActivations = false;
    std::string offloadDir;
    /// The bytes that may be spent on starting transfers early, if the recipe says.
    std::optional<int64_t> overlap;
    /// The most rows of logits that exist at once, if the recipe says; 0 for all.
    std::optional<int64_t> chunkRows;
    /// In bytes, for each rank. With one, the keys that it leaves open gain no defaults.
    std::optional<int64_t> budget;
  } memory;

  struct Eval : RecipeKeys {
    Interval every = {1, true};
    /// Absent: `data.batchSize`.
    std::optional<int64_t> batchSize;

    struct Metric {
      enum class Kind : uint8_t { TopK, Perplexity, Retrieval };
      Kind kind = Kind::TopK;
      /// The model's outputs that it reads: logits and labels; a loss; or queries and keys.
      std::vector<std::string> operands;
      std::vector<int64_t> k;
      /// The label that top-k leaves out.
      int64_t ignoreIndex = -100;
      /// Whether retrieval compares by cosine, and not by the plain product.
      bool normalize = true;
      /// Comes before each of the names below.
      std::string prefix;

      /// Of the numbers that it reports: one for each `k`, and then the others.
      std::vector<std::string> names() const;
    };
    std::vector<Metric> metrics;
    /// The model's tensors that `dtc predict` writes.
    std::vector<std::string> outputs;
    /// No key, but set by `dtc predict`: leave out the loss and the metrics, which need labels.
    bool outputsOnly = false;
  } eval;

  struct Save : RecipeKeys {
    /// `save.every` gives one of these. Without it, the run chooses a time.
    std::optional<Interval> every;
    std::optional<int64_t> everySeconds;
    int64_t keep = 3;
    std::string dir;

    struct Best {
      /// Of the validation set.
      std::string metric;
      bool maximizes = false;
    };
    std::optional<Best> best;
    /// Whether to write while training goes on, where memory has room for a copy of the state.
    bool background = true;
  } save;

  struct Log : RecipeKeys {
    int64_t window = 100;
    /// The decay of the smoothed loss.
    double smoothing = 0.98;
    /// Whether to compute the gradient's norm even where nothing else needs it.
    bool gradNorm = false;
    /// Whether every step's line has the hyperparameters, and not only one where they change.
    bool hyperparameters = false;
    bool tensorboard = true;
  } log;

  bool evaluates() const { return data.validates() || !data.test.empty(); }
  int64_t evalBatchSize() const { return eval.batchSize.value_or(data.batchSize); }

private:
  KeyUses uses;
};

} // namespace dtc
