// How a recipe's keys reach optimizers and schedules. test/e2e/test_optimizers.py has the numbers.
#include "dialects/graph/graph.h"
#include "test/unit/frontends/project.h"

namespace dtc::test {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::StartsWith;

class Update : public Project {
protected:
  std::vector<std::string> optimizerState(const std::vector<std::string> &overrides) {
    ImportedRecipe imported = import(kClassifier, overrides);
    std::vector<std::string> names;
    for (auto state : imported.module->getOps<graph::StateOp>())
      if (state.getRole() == graph::Role::Optimizer && !state.getSymName().ends_with("step"))
        names.push_back(state.getSymName().str());
    return names;
  }

  /// "key=value", then each guard, with a ! if another value is wrong rather than new.
  std::vector<std::string> hyperparameters(const std::vector<std::string> &overrides) {
    constexpr std::array kSigns = {"==", "!=", "<", "<=", ">", ">="};
    std::vector<std::string> lines;
    for (const lang::Hyperparameter &entry : import(kClassifier, overrides).hyperparameters) {
      std::string &line = lines.emplace_back(fmt::format("{}={}", entry.key, entry.value));
      for (const lang::Guard &guard : entry.guards)
        line += fmt::format(" {}{}{}", kSigns[static_cast<size_t>(guard.comparison)], guard.bound,
                            guard.message.empty() ? "" : "!");
    }
    return lines;
  }

  std::string errorOfOptimizer(std::string_view code, std::vector<std::string> overrides = {}) {
    write("mine.dt", code);
    overrides.push_back("optimizer.source=" + (folder / "mine.dt").string());
    overrides.emplace_back("optimizer.name=mine");
    return errorOf(kClassifier, overrides);
  }
};

TEST_F(Update, StateIsKeptOnlyWhereItIsNeeded) {
  EXPECT_THAT(optimizerState({"model.trainable=['head.bias']"}),
              ElementsAre("optimizer/head.bias/m", "optimizer/head.bias/v"));
  EXPECT_THAT(optimizerState({"optimizer={name = 'sgd', groups = [{match = 'body.bias', momentum "
                              "= 0.9}]}"}),
              ElementsAre("optimizer/body.bias/velocity"));
}

TEST_F(Update, NumbersAreHyperparametersWithinGuards) {
  EXPECT_THAT(
      hyperparameters({"optimizer={name = 'sgd', lr = 1, groups = [{match = 'head.*', lr = 0.5}]}",
                       "train.clip_grad_norm=2"}),
      ElementsAre("optimizer.dampening=0 <=1! >=0!", "optimizer.groups.0.lr=0.5 >=0!",
                  "optimizer.lr=1 >=0!", "optimizer.momentum=0 >=0! ==0",
                  "optimizer.weight_decay=0 >=0!", "schedule.restart_after=0",
                  "train.clip_grad_norm=2 >0!"));
  EXPECT_THAT(hyperparameters({"schedule={name = 'cosine', total_steps = 7}"}),
              IsSupersetOf({"optimizer.betas.1=0.999 <1! >=0!", "schedule.total_steps=7 >0!",
                            "schedule.warmup_steps=0 >=0!"}));
}

TEST_F(Update, AKeyWithAnIntForItsDefaultIsKnownAtCompileTime) {
  const char *code = "optimizer mine(w, g, lr=0.1, rounds=2):\n"
                     "  assert len(range(rounds)) == 2, f'{rounds} rounds'";
  EXPECT_EQ(errorOfOptimizer(code), "");
  EXPECT_THAT(errorOfOptimizer(code, {"optimizer.rounds=3"}), StartsWith("mine.dt:2:3: 3 rounds"));
  EXPECT_EQ(errorOfOptimizer(code, {"optimizer.rounds=2.5"}),
            "--set: optimizer.rounds: expected a whole number, but found 2.5");
}

TEST_F(Update, ErrorsNameTheKey) {
  const std::pair<std::string, std::string> cases[] = {
      {"optimizer.name=adamm",
       "optimizer.name: the library has no optimizer 'adamm'; did you mean"},
      {"schedule.name=plateau",
       "schedule.name: the library has no schedule 'plateau'; it has constant, "},
      {"optimizer.weight_decy=1",
       "optimizer.weight_decy: unknown key for adamw; did you mean 'weight_decay'?"},
      {"optimizer.momentum=1", "optimizer.momentum: unknown key for adamw, which takes lr, betas,"},
      {"optimizer.max_grad_norm=1",
       "optimizer.max_grad_norm: not a key of adamw; use train.clip_grad_norm"},
      {"optimizer.lr=-1", "optimizer.lr: must not be negative, but it is -1"},
      {"optimizer.lr=fast", "optimizer.lr: expected a number, but found \"fast\""},
      {"optimizer.lr=nan", "optimizer.lr: expected a finite number"},
      {"optimizer.betas=[0.9]", "optimizer.betas: expected a list of 2, but found [0.9]"},
      {"optimizer.betas=[0.9, 1]",
       "optimizer.betas.1: must be at least 0 and below 1, but it is 1"},
      {"optimizer.decoupled_weight_decay=1", "optimizer.decoupled_weight_decay: expected true or"},
      {"optimizer.groups=[{match = '*', eps = -1}]",
       "optimizer.groups.0.eps: must not be negative"},
      {"optimizer.groups=[{match = '*', rate = 1}]", "optimizer.groups.0.rate: unknown key"},
      {"optimizer.groups=[{match = ['*', 'bias']}]",
       "optimizer.groups.0.match: 'bias' matches no parameter; a glob matches whole names, so did "
       "you mean '*bias'?"},
      {"optimizer={name = 'sgd', nesterov = true}",
       "optimizer.momentum: must be above 0 with nesterov, but it is 0"},
      {"optimizer={name = 'sgd', nesterov = true, momentum = 0.9, dampening = 0.1}",
       "optimizer.dampening: must be 0 with nesterov"},
      {"optimizer={name = 'lamb', max_grad_norm = -1}", "optimizer.max_grad_norm: must not be neg"},
      {"optimizer={name = 'lamb', groups = [{match = '*', max_grad_norm = 2}]}",
       "optimizer.groups.0.max_grad_norm: a group cannot set this"},
      {"optimizer={name = 'larc', trust_coeff = 0}", "optimizer.trust_coeff: must be above 0"},
      {"optimizer={name = 'ranger', lookahead_k = 0}",
       "optimizer.lookahead_k: must be at least 1, but it is 0"},
      {"optimizer={name = 'ranger', lookahead_alpha = 2}", "optimizer.lookahead_alpha: must lie"},
      // No parameter takes these values, but they are wrong all the same.
      {"optimizer.groups=[{match = '*'}, {match = '*', eps = -1}]",
       "optimizer.groups.1.eps: must not be negative"},
      {"optimizer={eps = -1, groups = [{match = '*', eps = 1}]}", "optimizer.eps: must not be neg"},
      {"schedule={name = 'flat_cos', pct_start = 1}", "schedule.pct_start: must be a fraction"},
      {"schedule={name = 'flat_cos', div_final = 0}", "schedule.div_final: must be above 0"},
      {"schedule={name = 'warmup_poly', degree = -1}", "schedule.degree: must not be negative"},
      {"schedule={name = 'warmup_multistep', lr_scale = 'rank'}",
       R"(schedule.lr_scale: must be a number or "ranks", but it is "rank")"},
      {"schedule={name = 'warmup_multistep', lr_scale = 0}", "schedule.lr_scale: must be above 0"},
      {"schedule={name = 'warmup_multistep', decay_schedule = [1, -2]}",
       "schedule.decay_schedule.1: must not be negative"},
      {"schedule={name = 'warmup_multistep', decay_schedule = ['x']}",
       "schedule.decay_schedule: must be a list of numbers"},
      {"schedule.restart_after=1.5", "schedule.restart_after: expected a whole number"},
      {"schedule.warmup_steps=5", "schedule.warmup_steps: unknown key for constant"},
      {"schedule.total_steps=0", "schedule.total_steps: must be above 0"},
      {"schedule={total_steps = 'all'}",
       "schedule.total_steps: must be a number, but it is \"all\""},
      {"schedule={name = 'warmup_linear', warmup = 1}", "schedule.warmup: must be a fraction"},
      {"schedule={name = 'warmup_linear', warmup = 0.1, warmup_steps = 2}",
       "schedule.warmup_steps: must be absent when schedule.warmup is given"},
  };
  for (const auto &[assignment, expected] : cases)
    EXPECT_THAT(errorOf(kClassifier, {assignment}), StartsWith("--set: " + expected));
}

TEST_F(Update, ErrorsInAUsersOptimizer) {
  const std::pair<std::string, std::string> cases[] = {
      {"optimizer mine(w): pass",
       "mine.dt:1:11: this optimizer needs 2 parameters before its keys"},
      {"optimizer mine(w, g): pass", "mine.dt:1:11: an optimizer needs a parameter 'lr'"},
      {"optimizer mine(w, g, lr): pass", "--set: optimizer.lr: missing; it has no default"},
      {"optimizer mine(w, g, lr=0.1): w = w.flatten()",
       "mine.dt:1:11: the weight 'w' must stay f32[5,3], but it becomes f32[15]"},
      {"optimizer mine(w, g, lr=0.1):\n  state m = 0.0\n  m = g",
       "mine.dt:1:11: the state 'm' must stay f32[], but it becomes f32[5,3]"},
      {"optimizer mine(w, g, lr=0.1):\n  state m = g",
       "mine.dt:1:11: the first value of 'optimizer/body.weight/m' cannot depend on the gradient"},
      {"from optim import adam\noptimizer mine(w, g, lr=0.1):\n  state m = w\n  w = adam(w, g)",
       "mine.dt:4:7: the state 'm' is declared twice"},
      {"optimizer mine(w, g, lr=0.1):\n  if g > 1: pass", "mine.dt:2:8: "},
      {"optimizer mine(w, g, lr=0.1): w = w - sum_over_parameters('g', g)",
       "mine.dt:1:39: the terms of the sum 'g' must have one type, but they are f32[5,3] and"},
      {"optimizer mine(w, g, lr=0.1):\n  a = sum_over_parameters('a', g.sum())\n"
       "  w = w - sum_over_parameters('a', a)",
       "--set: optimizer: a sum of sum_over_parameters depends on itself"},
      {"optimizer mine(weights, gradients, lr=0.1): weights = {}",
       "mine.dt:1:11: 'weights' must stay a dict with the same keys"},
  };
  for (const auto &[code, expected] : cases)
    EXPECT_THAT(errorOfOptimizer(code), StartsWith(expected));
}

TEST_F(Update, ErrorsInAUsersSchedule) {
  const std::pair<std::string, std::string> cases[] = {
      {"pass", "the rate must be a tensor, but it is None"},
      {"return lr * ones(2)", "the rate must stay f64[], but it becomes f32[2]"},
      {"return adam(lr, lr)", "a schedule cannot keep state"},
  };
  for (const auto &[body, expected] : cases) {
    write("mine.dt", "from optim import adam\nschedule constant(lr, done, total): " + body);
    EXPECT_THAT(errorOf(kClassifier, {"schedule.source=" + (folder / "mine.dt").string()}),
                StartsWith("mine.dt:2:10: " + expected));
  }
}

} // namespace
} // namespace dtc::test
