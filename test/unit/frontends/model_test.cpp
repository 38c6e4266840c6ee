// Modules, names, state and random numbers: what a .dt model becomes in the graph.
#include "dialects/graph/origin.h"
#include "test/unit/frontends/project.h"

namespace dtc::test {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::StartsWith;

class ModelImport : public Project {
protected:
  /// "name=alias role" for the model's own state, with a * if it is trained.
  std::vector<std::string> stateOf(std::string_view model,
                                   const std::vector<std::string> &overrides = {}) {
    std::vector<std::string> lines;
    ImportedRecipe imported = import(model, overrides);
    for (auto state : imported.module->getOps<graph::StateOp>()) {
      if (state.getRole() == graph::Role::Optimizer)
        continue;
      std::string line = state.getSymName().str();
      if (mlir::ArrayAttr aliases = state.getAliasesAttr())
        for (llvm::StringRef alias : aliases.getAsValueRange<mlir::StringAttr>())
          line += "=" + alias.str();
      lines.push_back(line + (state.getRole() == graph::Role::Buffer ? " buffer" : "") +
                      (state.getTrainable() ? "*" : ""));
    }
    return lines;
  }
};

TEST_F(ModelImport, NamesFollowAttributes) {
  EXPECT_THAT(stateOf(modelWith(R"(blocks = []
for i in range(2):
    block = Linear(3, 3, bias=False)
    blocks.append(block)
heads = {"a": Sequential(ReLU(), Linear(3, 1, bias=False))}
_spare = Buffer(zeros(1))
_same = blocks[0])",
                                "return (w * blocks[1](x)).sum()")),
              ElementsAre("blocks.0.weight", "blocks.1.weight*", "heads.a.1.weight", "w*",
                          "_spare buffer"));
}

TEST_F(ModelImport, AnArgumentNamesOnlyWhatHasNoOtherName) {
  EXPECT_THAT(stateOf(modelWith(R"(module Wrapper(inner, other):
    pass
first = Wrapper(Linear(1, 1, False), None)
shared = Linear(1, 1, False)
first.other = None
second = Wrapper(shared, shared))",
                                "return w.sum()")),
              ElementsAre("shared.weight", "w*", "first.inner.weight"));
}

TEST_F(ModelImport, SelfIsTheModule) {
  EXPECT_THAT(
      stateOf(modelWith("self.a = Parameter(1.0)\nsetattr(self, f'b{1}', Parameter(1.0))",
                        "return sum([getattr(self, 'b1') for _ in 'x']) * a * self.w.sum()")),
      ElementsAre("a*", "b1*", "w*"));
}

TEST_F(ModelImport, ATiedParameterIsOneState) {
  EXPECT_THAT(stateOf(modelWith("table, head = Embedding(5, 3), Linear(3, 5, bias=False)\n"
                                "head.weight = table.weight",
                                "return cross_entropy(head(table(y)), y)")),
              ElementsAre("table.weight=head.weight*", "w"));
}

TEST_F(ModelImport, OnlyWhatTheGradientReachesIsTrained) {
  EXPECT_THAT(
      stateOf(modelWith("a, b, c = [Parameter(ones(3), i > 0) for i in range(3)]",
                        "return {'loss': (a * detach(b) * w * (c > 0)).sum(), 'c': c.sum()}")),
      ElementsAre("a", "b", "c", "w*"));
}

TEST_F(ModelImport, TheRecipeFreezes) {
  EXPECT_THAT(stateOf(kClassifier, {"model.frozen=['body.*', '*.bias']"}),
              ElementsAre("body.weight", "body.bias", "head.weight*", "head.bias"));
  EXPECT_THAT(stateOf(kClassifier, {"model.trainable=['*bias']"}),
              ElementsAre("body.weight", "body.bias*", "head.weight", "head.bias*"));
}

TEST_F(ModelImport, ModelMayBeAFunctionOfTheArguments) {
  EXPECT_THAT(stateOf(R"(from nn import *
module Net(layers):
    def forward(x, y):
        return layers(x).sum()
module Unused():
    pass
def Model(sizes, options):
    return Net(Sequential(*[Linear(a, b, **options) for a, b in zip(sizes, sizes[1:])]))
)",
                      {"model.args={sizes = [3, 2, 1], options = {bias = false}}"}),
              ElementsAre("layers.0.weight*", "layers.1.weight*"));
}

TEST_F(ModelImport, OpsKnowTheirLineModuleAndCall) {
  ImportedRecipe imported =
      import(modelWith("mlp = Sequential(Linear(3, 3))", "x = mlp(x)\nreturn mlp(x).sum()"));
  std::vector<std::string> layers;
  imported.module->walk([&](graph::LayerOp layer) {
    graph::ScopeAttr scope = graph::scopeOf(layer);
    layers.push_back(fmt::format("{} {} {}#{} in {}",
                                 graph::sourceOf(layer.getLoc()).substr(folder.string().size()),
                                 layer.getWeight().str(), scope.getClassName().str(),
                                 scope.getCall(), scope.getParent().getPath().str()));
  });
  EXPECT_THAT(layers, ElementsAre("/model.dt:6:13 mlp.0.weight Linear#0 in mlp",
                                  "/model.dt:7:16 mlp.0.weight Linear#1 in mlp"));
}

TEST_F(ModelImport, EvaluationHasItsOwnBatchAndOutputsEveryScalar) {
  ImportedRecipe imported = import(
      modelWith("pass", "return {'loss': (w * x).sum(), 'logits': x, 'hits': (y == 0).sum()}"),
      {"data.test=test.npz", "eval.batch_size=7"});
  auto evaluate = graph::ProgramOp::find(*imported.module, graph::ProgramKind::Evaluate);
  std::vector<std::string> ends;
  for (auto input : evaluate.getOps<graph::InputOp>())
    ends.push_back(input.getName().str() + " " + graph::specOf(input.getType()).str());
  for (auto output : evaluate.getOps<graph::OutputOp>())
    ends.push_back(output.getName().str() + " " + graph::specOf(output.getValue().getType()).str());
  EXPECT_THAT(ends, ElementsAre("x f32[7,3]", "y i64[7]", "loss f32[]", "hits f32[]"));
}

TEST_F(ModelImport, AnInputWithADefaultMayBeAbsent) {
  const char *model = "module Net():\n  w = Parameter(1.0)\n  def forward(x, y, mask=None):\n"
                      "    assert mask is None, f'{mask}'\n    return w";
  EXPECT_EQ(errorOf(model), "");
  EXPECT_THAT(errorOf(model, {"data.shapes.mask=bool[2]"}), StartsWith("model.dt:4:5: bool[4,2]"));
}

TEST_F(ModelImport, TheDemoImports) {
  ImportedRecipe imported = importRecipe(
      context, Recipe::load(DTC_MODELS "/recipes/demo.toml",
                            {"data.shapes={image = 'f32[1,28,28]', label = 'i64[]'}"}));
  int64_t trained = 0;
  std::vector<std::string> names;
  for (auto state : imported.module->getOps<graph::StateOp>()) {
    trained += state.getTrainable() ? state.getType().getNumElements() : 0;
    names.push_back(state.getSymName().str());
  }
  // The patches, the positions, four blocks, the last norm and the head.
  EXPECT_EQ(trained, 50 * 64 + 16 * 64 + 4 * (256 + 65 * 256 + 65 * 128 + 129 * 64) + 128 + 650);
  EXPECT_THAT(names,
              IsSupersetOf({"blocks.3.mlp.2.bias", "optimizer/step", "optimizer/position/m"}));
}

TEST_F(ModelImport, ErrorsInTheModel) {
  const std::pair<std::string, std::string> cases[] = {
      {"x = 1", "model.dt: there is no model"},
      {"Model = 1", "model.dt: the model must be a module, but it is the int 1"},
      {"module Net(): pass", "model.dt:1:8: the model Net needs a function 'forward'"},
      {"module Net():\n  def forward(*xs): pass", "model.dt:2:7: the model's forward must name"},
      {modelWith("pass", "pass"), "model.dt:5:9: what forward returns must be the loss or a dict"},
      {modelWith("pass", "return x"),
       "model.dt:5:9: the loss must be a float scalar, but it is f32[4,3]"},
      {modelWith("pass", "return {'cost': w.sum()}"),
       "model.dt:5:9: the dict that forward returns has no 'loss'"},
      {modelWith("pass", "return {'loss': w.sum(), 'a': 'b'}"),
       "model.dt:5:9: the result 'a' must be a tensor"},
      {modelWith("pass", "return {'loss': w.sum(), 'lr': 1}"),
       "model.dt: a metric cannot be named 'lr'"},
      {modelWith("pass", "return x.sum()"), "recipe.toml:1:2: model: there is nothing to train"},
      {modelWith("pass", "return Linear(3, 1)(x)"),
       "model.dt:6:16: parameters and buffers are made in the body of a module"},
      {modelWith("pass", "w.copy_(0)"), "model.dt:6:11: only the optimizer changes a parameter"},
      {modelWith("b = Buffer(0)", "b.copy_(b + 1)\nreturn w.sum()"),
       "model.dt:6:11: evaluation cannot change a buffer"},
      {modelWith("b = Buffer(0)", "b = b + 1"), "model.dt:6:9: this would hide the buffer 'b'"},
      {modelWith("a = Linear(3, 1)", "a.bias = None"),
       "model.dt:6:11: a module cannot change once the model is built"},
      {modelWith("a = Linear(3, 1)\na.wieght = None", "pass"),
       "model.dt:4:7: Linear has no attribute 'wieght'; did you mean 'weight'?"},
      {modelWith("f = (lambda p: lambda: p)(Parameter(1.0))", "return f() * 2"),
       "model.dt:6:20: this Parameter has no name"},
      {modelWith("seen = []", "seen.append(x * w)\nreturn seen[0].sum()"),
       "model.dt:7:24: this tensor comes from another pass"},
      {modelWith("a = {'b.c': Buffer(0), 'b': {'c': Buffer(0)}}", "pass"),
       "model.dt:2:8: two parameters or buffers are named 'a.b.c'"},
      {modelWith("a = {'b/c': Buffer(0)}", "pass"),
       "model.dt:2:8: 'a.b/c' cannot name a parameter"},
      {modelWith("a = []\nfor _ in range(60): a = [a, a]", "pass"),
       "model.dt:2:8: this needs more than 10000000 steps"},
      {modelWith("module Empty(): pass", "Empty()(x)"),
       "model.dt:6:9: the module Empty cannot be called"},
  };
  for (const auto &[model, expected] : cases)
    EXPECT_THAT(errorOf(model, {"data.test=test.npz"}), StartsWith(expected)) << model;
}

TEST_F(ModelImport, LayersRefuseWhatDoesNotFit) {
  const std::pair<std::string, std::string> cases[] = {
      {"Embedding(3, 2, padding_idx=3)", "padding_idx 3 is outside a table of 3 rows"},
      {"Embedding(3, 2)(ones(2))", "each index must be an integer, but they are f32[2]"},
      {"LayerNorm(4)(ones(2, 3))", "a norm over the last dimensions [4] cannot take f32[2,3]"},
      {"SelfAttention(6, 4)", "4 heads do not divide a width of 6"},
      {"Dropout(1.5)(ones(2))", "a dropout probability lies between 0 and 1, but this is 1.5"},
      {"GELU('fast')(ones(2))", "approximate is 'none' or 'tanh', not 'fast'"},
      {"ReLU(inplace=True)(ones(2))", "relu has no parameter 'inplace'"},
      {"Conv2d(4, 6, 3, groups=4)", "4 groups do not divide both 6 and 4 channels"},
      {"Conv2d(4, 6, (3, 3, 3))", "expected 1 or 2 sizes, but got (3, 3, 3)"},
      {"GroupNorm(3, 4)", "3 groups do not divide 4 channels"},
      {"BatchNorm2d(4)(ones(2, 4))", "BatchNorm2d of 4 channels cannot take f32[2,4]"},
      {"LSTM(3, 4)(ones(5, 2, 4))", "LSTM of 3 input features cannot take f32[5,2,4]"},
      {"GRU(3, 4)(ones(5, 2, 3), ones(2, 4))", "needs a state of shape (1, 2, 4), not f32[2,4]"},
      {"GRU(3, 4, proj_size=2)", "GRU takes no proj_size"},
      {"RNN(3, 4, nonlinearity='elu')", "nonlinearity is 'tanh' or 'relu', not 'elu'"},
      {"interpolate(ones(1, 1, 4))", "give either size or scale_factor"},
      {"interpolate(ones(1, 1, 4), 2, mode='bilinear')", "the mode for f32[1,1,4] is one of"},
      {"mse_loss(ones(4, 1), ones(4))", "the target f32[4] must have the shape of f32[4,1]"},
      {"cross_entropy(ones(4, 3), arange(5))", "do not fit the labels i64[5]"},
      {"cross_entropy(ones(4, 3), arange(4), reduction='avg')", "reduction is 'mean', 'sum' or"},
  };
  for (const auto &[code, expected] : cases)
    EXPECT_THAT(errorOf("from nn import *\n" + code),
                testing::AllOf(StartsWith("model.dt:2:1: "), testing::HasSubstr(expected)));
}

TEST_F(ModelImport, ErrorsInKeysAboutTheModel) {
  const std::pair<std::string, std::string> cases[] = {
      {"model.source=net.onnx", "--set: model.source: expected a .dt or a .pt2 file"},
      {"model.eval_source=a.pt2", "--set: model.eval_source: only an archive takes this"},
      {"model.args.depth=2",
       "--set: model.args.depth: unknown key for Classifier, which takes none"},
      {"model.frozen=['body']", "--set: model.frozen: 'body' matches no parameter; a glob matches "
                                "whole names, so did you mean 'body.*'?"},
      {"model.trainable=['tail.*']", "--set: model.trainable: 'tail.*' matches no parameter; their "
                                     "names are body.weight, body.bias, head.weight, head.bias"},
      {"model.frozen=['*']", "recipe.toml:1:2: model: there is nothing to train"},
      {"data.shapes.z=f32[]", "--set: data.shapes.z: the model has no such input; it takes x, y"},
      {"data.inputs.z=x", "--set: data.inputs.z: the model has no such input"},
      {"data.shapes={x = 'f32[3]'}",
       "recipe.toml:3:2: data.train: missing, so the type of the model's input 'y' is unknown"},
  };
  for (const auto &[assignment, expected] : cases)
    EXPECT_THAT(errorOf(kClassifier, {assignment}), StartsWith(expected));
  EXPECT_THAT(errorOf("module Net(width): pass"),
              StartsWith("recipe.toml:1:2: model.args.width: missing; Net has no default for it"));
  EXPECT_THAT(errorOf(modelWith("a = Parameter(1.0, False)", "pass"), {"model.trainable=['a']"}),
              StartsWith("--set: model.trainable: 'a' matches only parameters that the model"));
}

} // namespace
} // namespace dtc::test
