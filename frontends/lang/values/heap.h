#pragma once

#include "frontends/lang/values/value.h"

namespace dtc::lang {

/// Owns every object until the interpreter ends, so that cycles and deep chains need no care, and
/// meters work, so that no program runs or grows without bound.
class Heap {
public:
  /// A step is an expression evaluated or an item stored.
  static constexpr int64_t kMaxSteps = 10'000'000;

  void spend(size_t steps) {
    if (steps > static_cast<size_t>(stepsLeft))
      throw Error("this needs more than {} steps at compile time; is a loop endless, or a list "
                  "far too long?",
                  kMaxSteps);
    stepsLeft -= static_cast<int64_t>(steps);
  }
  void resetBudget() { stepsLeft = kMaxSteps; }

  template <typename T>
  T *make() {
    spend(sizeof(T) / kBytesPerStep);
    return static_cast<T *>(objects.emplace_back(std::make_unique<T>()).get());
  }

  String *string(std::string text) {
    spend(text.size());
    auto *object = make<String>();
    object->text = std::move(text);
    return object;
  }

  Sequence *sequence(std::vector<Value> items, bool isTuple) {
    spend(items.size());
    auto *object = make<Sequence>();
    object->items = std::move(items);
    object->isTuple = isTuple;
    return object;
  }
  Sequence *list(std::vector<Value> items) { return sequence(std::move(items), false); }
  Sequence *tuple(std::vector<Value> items) { return sequence(std::move(items), true); }
  Sequence *ints(llvm::ArrayRef<int64_t> items) { return tuple({items.begin(), items.end()}); }

  /// An empty scope inside `parent`.
  template <typename T = Scope>
  T *scope(Scope *parent) {
    T *object = make<T>();
    object->parent = parent;
    object->module = parent ? parent->module : nullptr;
    return object;
  }

private:
  static constexpr size_t kBytesPerStep = 40;

  std::vector<std::unique_ptr<Object>> objects;
  int64_t stepsLeft = kMaxSteps;
};

} // namespace dtc::lang
