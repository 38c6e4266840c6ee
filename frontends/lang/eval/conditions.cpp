#include "frontends/lang/eval/conditions.h"

#include "frontends/lang/values/operators.h"

namespace dtc::lang {
namespace {

using enum Comparison;

struct ComparisonInfo {
  ast::Operator op;
  /// What holds with the operands swapped, and what holds if this does not.
  Comparison mirrored, negated;
  bool (*holds)(double, double);
};

template <typename Compare>
bool compareWith(double a, double b) {
  return Compare()(a, b);
}

/// In the order of Comparison.
constexpr ComparisonInfo kComparisons[] = {
    {ast::Operator::Equal, Equal, NotEqual, compareWith<std::equal_to<>>},
    {ast::Operator::NotEqual, NotEqual, Equal, compareWith<std::not_equal_to<>>},
    {ast::Operator::Less, Greater, GreaterEqual, compareWith<std::less<>>},
    {ast::Operator::LessEqual, GreaterEqual, Greater, compareWith<std::less_equal<>>},
    {ast::Operator::Greater, Less, LessEqual, compareWith<std::greater<>>},
    {ast::Operator::GreaterEqual, LessEqual, Less, compareWith<std::greater_equal<>>}};

const ComparisonInfo &infoOf(Comparison comparison) {
  return kComparisons[static_cast<size_t>(comparison)];
}

Hyperparameter *hyperparameterOf(const Value &value) {
  const Tensor *tensor = value.as<Tensor>();
  return tensor ? tensor->hyperparameter : nullptr;
}

void addGuard(Hyperparameter &hyperparameter, const Guard &guard) {
  std::vector<Guard> &guards = hyperparameter.guards;
  // A value that is wrong anyway should not be told to recompile first.
  if (!llvm::is_contained(guards, guard))
    guards.insert(guard.message.empty() ? guards.end() : guards.begin(), guard);
}

bool decide(Hyperparameter &hyperparameter, Comparison comparison, double bound) {
  bool holds = infoOf(comparison).holds(hyperparameter.value, bound);
  addGuard(hyperparameter, {holds ? comparison : infoOf(comparison).negated, bound});
  return holds;
}

} // namespace

const Condition *conditionOf(Heap &heap, ast::Operator op, const Value &a, const Value &b) {
  const auto *info = std::ranges::find(kComparisons, op, &ComparisonInfo::op);
  bool isMirrored = a.isNumber();
  Hyperparameter *hyperparameter = hyperparameterOf(isMirrored ? b : a);
  const Value &bound = isMirrored ? a : b;
  if (info == std::end(kComparisons) || !hyperparameter || !bound.isNumber())
    return nullptr;
  auto *condition = heap.make<Condition>();
  condition->hyperparameter = hyperparameter;
  condition->comparison =
      isMirrored ? info->mirrored : static_cast<Comparison>(info - kComparisons);
  condition->bound = expectNumber(bound, "a bound");
  return condition;
}

bool decide(const Value &value) {
  if (!value.isTensor())
    return isTruthy(value);
  if (Hyperparameter *hyperparameter = hyperparameterOf(value))
    return decide(*hyperparameter, NotEqual, 0);
  const Tensor *tensor = value.as<Tensor>();
  if (const Condition *condition = tensor ? tensor->condition : nullptr)
    return decide(*condition->hyperparameter, condition->comparison, condition->bound);
  throw Error("the value of {} is not known at compile time, so it cannot be a condition; use "
              "where(condition, a, b), with &, | and ~",
              tensor && tensor->isNumber ? "this number" : "a tensor");
}

double fixNumber(const Value &value, std::string_view what) {
  Hyperparameter *hyperparameter = hyperparameterOf(value);
  if (!hyperparameter)
    return expectNumber(value, what);
  addGuard(*hyperparameter, {Equal, hyperparameter->value});
  return hyperparameter->value;
}

void require(const Condition &condition, const std::string &message) {
  Hyperparameter &hyperparameter = *condition.hyperparameter;
  if (!infoOf(condition.comparison).holds(hyperparameter.value, condition.bound))
    throw InputError("{}: {}: {}, but it is {}", hyperparameter.origin, hyperparameter.key, message,
                     hyperparameter.value);
  addGuard(hyperparameter, {condition.comparison, condition.bound, message});
}

} // namespace dtc::lang
