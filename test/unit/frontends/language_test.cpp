// The Python in the model language, and its diagnostics.
#include "test/unit/frontends/project.h"

namespace dtc::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Language : public Project {
protected:
  struct Case {
    std::string code;
    std::string expected;
  };

  /// Each case is an expression, and what Python's repr gives for it.
  void expectValues(const std::vector<Case> &cases, std::string_view before = "") {
    for (const auto &[code, expected] : cases)
      EXPECT_THAT(errorOf(fmt::format("{}\nassert False, '<' + repr({}) + '>'", before, code)),
                  HasSubstr(fmt::format(": <{}>\n", expected)))
          << code;
  }

  /// Each case is a file, and the start of its error after "model.dt:".
  void expectErrors(const std::vector<Case> &cases) {
    for (const auto &[code, expected] : cases)
      EXPECT_THAT(errorOf(code), StartsWith("model.dt:" + expected)) << code.substr(0, 300);
  }
};

std::string repeated(std::string_view text, int times) {
  std::string result;
  while (times-- > 0)
    result += text;
  return result;
}

TEST_F(Language, Arithmetic) {
  expectValues({
      {"(1 + 2 * 3 - 4, 7 / 2, 2 ** 3 ** 2, -2 ** 2, 2 ** -1)", "(3, 3.5, 512, -4, 0.5)"},
      {"(-7 // 2, -7 % 2, 7 % -2, 7.5 // 2, -7.5 % 2)", "(-4, 1, -1, 3.0, 0.5)"},
      {"(6 & 3, 6 | 3, 6 ^ 3, ~5, 1 << 4, -9 >> 1, True & False)", "(2, 7, 5, -6, 16, -5, False)"},
      {"(0x1F, 1_000, 1e3, .5, True + True)", "(31, 1000, 1000.0, 0.5, 2)"},
      {"(1 < 2 <= 2, 1 < 2 < 2, 1 == 1.0, 'a' < 'b', (1, 2) < (1, 3))",
       "(True, False, True, True, True)"},
      {"(0 or 'x', 1 and [], not None, 1 if [] else 2)", "('x', [], True, 2)"},
      {"(int(-2.7), int('12'), float(3), float('inf'), round(2.5), abs(-3))",
       "(-2, 12, 3.0, inf, 2, 3)"},
      {"(max(1, 4, 2), min([3, 2.5]), sum([1, 2], 10), prod([]), sqrt(16), ceil(1.2))",
       "(4, 2.5, 13, 1, 4.0, 2)"},
  });
}

TEST_F(Language, Containers) {
  expectValues({
      {"([1, 2] + [3], (0,) * 2, [*range(2), *'ab'])", "([1, 2, 3], (0, 0), [0, 1, 'a', 'b'])"},
      {"(range(5)[::-2], range(5)[-2:], range(5)[7:], 'abc'[1])", "([4, 2, 0], [3, 4], [], 'b')"},
      {"(range(5, 0, -2), range(1, 1), len({1: 2}))", "([5, 3, 1], [], 1)"},
      {"[(i, j) for i in range(3) if i for j in range(i)]", "[(1, 0), (2, 0), (2, 1)]"},
      {"{**{k: v for k, v in zip('ab', [1, 2, 3])}, 'a': 0}", "{'a': 0, 'b': 2}"},
      {"(enumerate('a', 1), reversed((1, 2)), dict([(1, 2)], b=3))",
       "([(1, 'a')], [2, 1], {1: 2, 'b': 3})"},
      {"sorted(['bb', 'c', 'aa'], key=len, reverse=True)", "['bb', 'aa', 'c']"},
      {"(2 in [1, 2], 'b' not in 'abc', 1.0 in {1: 0}, any([0, 1]), all([]))",
       "(True, False, True, True, True)"},
      {"('-'.join('a b  c'.split()), 'a.b'.replace('.', '::'), 'ab'.endswith('b'))",
       "('a-b-c', 'a::b', True)"},
      {"f'{1 + 1} {\"a\"!r} {0.12345:.2f} {{}}'", "'2 'a' 0.12 {}'"},
      {"(isinstance(True, int), isinstance(1, (str, float)), isinstance(ones(1), Tensor))",
       "(True, False, True)"},
  });
}

TEST_F(Language, Statements) {
  expectValues(
      {{"(a, rest, z, alias, table, total, n)", "(1, [2, 3], 4, [0, 5, 7], {'j': 3}, 4, 3)"}},
      R"(
a, *rest, z = 1, 2, 3, 4
items = alias = [5]
items += [6, 7]
items.insert(0, 0)
items.pop(2)
table = {"k": 1}
table["k"] += 2
table.update(j=table.pop("k"))
total = 0
for i in range(10):
    if i % 2 == 0:
        continue
    elif i > 3:
        break
    total += i
n = 0
while n < 3: n += 1
)");
}

TEST_F(Language, Functions) {
  expectValues({{"f(1)", "(1, 2, (), 3, {})"},
                {"f(1, *[5, 6], c=7, **{'d': 8})", "(1, 5, (6,), 7, {'d': 8})"},
                {"(adder(2)(3), factorial(20))", "(5, 2432902008176640000)"}},
               R"(
def f(a, b=2, *rest, c=3, **others):
    return a, b, rest, c, others
def adder(n: int) -> int:
    return lambda x: x + n
def factorial(n):
    return n * factorial(n - 1) if n else 1
)");
}

TEST_F(Language, ImportsLookBesideTheFileAndThenInTheLibrary) {
  write("layers/stem.dt", "from sizes import *\nwidth = 2 * base");
  write("layers/sizes.dt", "base = 4\n_hidden = 1");
  write("nn.dt", "from nn import Linear\nmine = True");
  // The library's own files are not misled by the user's.
  write("functional.dt", "assert False");
  expectValues({{"(width, hasattr(stem, '_hidden'), nn.mine, nn.Linear(2, 3)(ones(2)))",
                 "(8, False, True, f32[3])"}},
               "from layers.stem import width\nimport layers.stem as stem, nn");
}

TEST_F(Language, AFileMayComeFromWindows) {
  expectValues({{"f()", "'a\nb'"}}, "\xEF\xBB\xBF# é\r\ndef f():\r\n\treturn \\\r\n'''a\r\nb'''\r");
}

TEST_F(Language, TypesOfTensors) {
  expectValues({
      {"(ones(2, 1) + ones(3), arange(3) / 2, arange(3) * 2, arange(3) + 0.5)",
       "(f32[2,3], f32[3], i64[3], f32[3])"},
      {"(ones(2, dtype=f16) * 2.0, ones(2, dtype=f16) * tensor(2.0), ones(2, dtype=f16) * ones(2))",
       "(f16[2], f16[2], f32[2])"},
      {"(ones(2, dtype=i8) + 1, ones(2, dtype=i8) + 1000, ones(2) > 0, (ones(2) > 0).sum())",
       "(i8[2], i64[2], bool[2], i64[])"},
      {"(where(ones(2) > 0, 1, 0), where(ones(2) > 0, 1, 0.5), ones(2).bool().dtype == bool)",
       "(i64[2], f32[2], True)"},
      {"(ones(2, 3, 4)[1, None, ..., ::2], ones(5, 3)[arange(2)], ones(2, 3).T, len(ones(4, 2)))",
       "(f32[1,3,2], f32[2,3], f32[3,2], 4)"},
      {"(ones(2) == None, ones(2) is None, [row for row in ones(2, 3)])",
       "(False, False, [f32[3], f32[3]])"},
  });
}

TEST_F(Language, AnErrorShowsTheUsersLineAndItsCallers) {
  EXPECT_EQ(errorOf(modelWith("def project(x):\n    return Linear_(x)\nLinear_ = Linear(7, 2)",
                              "return project(x).sum()")),
            "model.dt:4:16: a linear layer with 7 input features cannot take f32[4,3]\n"
            "          return Linear_(x)\n"
            "                 ^\n"
            "  called from model.dt:8:16");
}

TEST_F(Language, SyntaxErrors) {
  expectErrors({
      {"x = (1,\n", "1:5: '(' is never closed"},
      {"x = [1)", "1:7: ')' does not match the '[' on line 1"},
      {"x = 1]", "1:6: ']' closes no bracket"},
      {"x = 'é' $", "1:9: unexpected character '$'"},
      {"x = “a”", "1:5: unexpected character; only strings and comments"},
      {"x = 'abc\n", "1:5: this string is never closed"},
      {"x = f'{a'", "1:9: this string is never closed"},
      {"x = 1.2.3", "1:5: '1.2.3' is not a number"},
      {"x = 99999999999999999999", "1:5: this number does not fit in 64 bits"},
      {"x = 1 +", "1:8: expected an expression, but found the end of the line"},
      {"x = 1 2", "1:7: expected the end of the line, but found '2'"},
      {"if x\n  pass", "1:5: expected ':', but found the end of the line"},
      {"if x:\npass", "2:1: expected an indented block"},
      {"x = 1\n  y = 2", "2:3: this line is indented, but no block begins above it"},
      {"if x:\n    a\n  b", "3:3: this line's indentation matches no enclosing block"},
      {"class A: pass", "1:1: Python's 'class' is not part of the model language; write 'module"},
      {"module A():\n  def f(self): pass", "2:7: a method takes no 'self' parameter"},
      {"f() = 1", "1:1: cannot assign to this expression"},
      {"*a, *b = 1", "1:5: only one target may have a '*'"},
      {"a, b += 1", "1:6: an augmented assignment takes one target"},
      {"def f(a, a): pass", "1:10: there are two parameters named 'a'"},
      {"def f(a=1, b): pass", "1:12: a parameter without a default follows one with a default"},
      {"f(a=1, 2)", "1:8: a positional argument follows a keyword argument"},
      {"break", "1:1: 'break' is outside a loop"},
      {"return 1", "1:1: 'return' is outside a function"},
      {"state m = 1", "1:1: 'state' belongs in an optimizer"},
      {"optimizer f(w, g):\n  return w", "2:3: an optimizer returns nothing"},
      {"import a.b", "1:11: expected 'as' and a name"},
  });
}

TEST_F(Language, ErrorsInPlainCode) {
  write("a.dt", "import model");
  EXPECT_THAT(errorOf("import a"), StartsWith("a.dt:1:8: model.dt imports itself"));
  expectErrors({
      {"width = 1\nx = widht", "2:5: 'widht' is not defined; did you mean 'width'?"},
      {"self.x = 1", "1:1: 'self' is not defined"},
      {"import nothing", "1:8: cannot import 'nothing': there is no nothing.dt beside this file"},
      {"from nn import Sequental",
       "1:16: nn has no attribute 'Sequental'; did you mean 'Sequential'?"},
      {"[].apend(1)", "1:4: list has no attribute 'apend'; did you mean 'append'?"},
      {"1 + 'a'", "1:3: '+' does not work between int and str"},
      {"-'a'", "1:1: unary '-' does not work on str"},
      {"1 < 'a'", "1:3: there is no order between int and str"},
      {"1 // 0", "1:3: division by zero"},
      {"2 ** 64", "1:3: the result does not fit in a 64-bit int"},
      {"1 << -1", "1:3: cannot shift by a negative count"},
      {"int(inf)", "1:1: inf does not fit in a 64-bit int"},
      {"float('x')", "1:1: 'x' is not a float"},
      {"[1][1]", "1:4: index 1 is out of range for a length of 1"},
      {"[1][::0]", "1:4: a slice's step must not be 0"},
      {"range(1, 2, 0)", "1:1: range's step must not be 0"},
      {"range(4 / 2)", "1:1: range's end must be an int, but it is the float 2.0"},
      {"{'loss': 1}['los']", "1:12: the dict has no key 'los'; did you mean 'loss'?"},
      {"{[1]: 2}", "1:2: a dict's key must be a number, a string, a dtype or a tuple"},
      {"(1, 2)[0] = 3", "1:7: what is assigned into must be a list or a dict"},
      {"a, b = 1, 2, 3", "1:1: cannot unpack 3 values into 2 targets"},
      {"for i in 3: pass", "1:10: what is looped over or unpacked must be a list"},
      {"zip([1], [], strict=True)", "1:1: zip's arguments differ in length"},
      {"sorted([nan, 1])", "1:1: cannot sort NaN"},
      {"f'{1:q}'", "1:1: cannot format 1 with ':q'"},
      {"x = *[1]", "1:5: '*' unpacks only into a list, a tuple or a call"},
      {"dict(**[1])", "1:8: what follows '**' must be a dict"},
      {"None()", "1:1: what is called must be a function or a module, but it is None"},
      {"def f(a): pass\nf()", "2:1: f needs a value for 'a'"},
      {"def f(a): pass\nf(1, 2)", "2:1: f takes at most 1 positional arguments, but got 2"},
      {"def f(a): pass\nf(1, a=2)", "2:1: f got two values for 'a'"},
      {"def f(bias): pass\nf(bais=2)", "2:1: f has no parameter 'bais'; did you mean 'bias'?"},
      {"n = 0\ndef f(): n += 1\nf()", "2:10: 'n' belongs to the code around this function"},
      {"assert 1 < 2 < 2", "1:1: an assertion does not hold"},
      {"from optim import sgd\nsgd(ones(1), ones(1))", "2:1: an optimizer is named in the recipe"},
  });
}

TEST_F(Language, ErrorsInTensorCode) {
  expectErrors({
      {"ones(2) + ones(3)", "1:9: shapes [2] and [3] do not broadcast"},
      {"ones(2, 3) @ ones(2, 3)", "1:12: cannot multiply f32[2,3] by f32[2,3]"},
      {"ones(6).reshape(4, -1)", "1:9: f32[6] cannot be reshaped to [4, -1]"},
      {"ones(2).sum(1)", "1:9: f32[2] has no dimension 1"},
      {"ones(2).shap", "1:9: Tensor has no attribute 'shap'; did you mean 'shape'?"},
      {"ones(0)", "1:1: shape [0] has no elements"},
      {"ones(2 ** 40, 2 ** 40)", "1:1: shape [1099511627776,1099511627776] has more than 2^48"},
      {"ones([1] * 33)", "1:1: a tensor has at most 32 dimensions"},
      {"ones(4 / 2)", "1:1: a shape or a list of dimensions must be made of ints"},
      {"ones(2)[2]", "1:8: index 2 is outside dimension 0 of f32[2]"},
      {"ones(2)[ones(2) > 0]", "1:8: a mask gives a shape that depends on the data"},
      {"ones(2)[0] = 1", "1:8: a tensor cannot be changed in place"},
      {"ones(2) & ones(2)", "1:9: and takes integers, not f32"},
      {"ones(2) + [1]", "1:9: '+' does not work between Tensor and list"},
      {"if ones(1) > 0: pass", "1:12: the value of a tensor is not known at compile time"},
      {"tensor([[1, 2], [3]])", "1:1: each row of this literal must be a list of 2"},
      {"tensor([])", "1:1: a tensor's literal needs at least one element"},
      {"exp(None)", "1:1: each operand must be a tensor or a number, but it is None"},
      {"exp(1, 2)", "1:1: exp takes 1 operand, but got 2"},
      {"graph.map('gamma', 1)", "1:7: there is no elementwise function 'gamma'"},
      {"graph.reduce('mean', ones(1), [0])", "1:7: there is no reduction 'mean'"},
      {"graph.check(ones(1), 0, '')", "1:7: check takes a bool condition and an integer value"},
      {"Parameter(arange(3))", "1:1: a parameter that is trained holds floats"},
      {"Buffer(ones(2)).copy_(ones(3))",
       "1:17: the Buffer must stay f32[2], but it becomes f32[3]"},
  });
}

TEST_F(Language, LimitsEndEveryProgram) {
  for (const auto &[code, expected] : std::vector<Case>{
           {"while True: pass", "more than 10000000 steps"},
           {"x = ones(1)\nwhile True: x = x + x", "this unrolls too far"},
           {"range(10 ** 18)", "more than 10000000 steps"},
           {"'a' * 10 ** 18", "more than 10000000 steps"},
           {"x = [1]\nwhile True: x += x", "more than 10000000 steps"},
           {"def f(): f()\nf()", "calls are nested more than 200 deep"},
           {"module M(): forward = None\nm = M()\nm.forward = m\nm()", "nested more than 200 deep"},
           {"a = []\na.append(a)\na == [a]", "nested more than 200 deep"},
           {"a = []\na.append(a)\ntensor(a)", "at most 16 dimensions"},
           {"x = 1" + repeated(" + 1", 50000), "nested more than 2500 deep"},
           {"def f(): return " + repeated("[", 50) + "f()" + repeated("]", 50) + "\nf()",
            "nested more than 2500 deep"},
           {"def f(): return sorted([1], key=lambda x: [[[[[[[[[[[[[[[[[[[[[f() for _ in "
            "'a']]]]]]]]]]]]]]]]]]]]])\nf()",
            "nested more than"},
           {repeated("(", 50000), "brackets are nested more than 200 deep"},
           {repeated("-", 50000) + "1", "code is nested more than 200 deep"},
       })
    EXPECT_THAT(errorOf(code), HasSubstr(expected)) << code.substr(0, 100);
}

} // namespace
} // namespace dtc::test
