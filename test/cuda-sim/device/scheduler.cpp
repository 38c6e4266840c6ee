#include "test/cuda-sim/device/scheduler.h"

#include <algorithm>

namespace cudasim {

void Task::finish() {
  work = nullptr;
  dependents.clear();
  done = true;
}

TaskRef Scheduler::add(Work work, Lane lane, const std::vector<TaskRef> &dependencies) {
  size_t number = laneNumbers.emplace(lane, laneNumbers.size()).first->second;
  auto task = std::make_shared<Task>(Task{std::move(work), number, observed});
  added.advance(number, added.of(number) + 1);
  task->clock.advance(number, added.of(number));
  for (const TaskRef &dependency : dependencies) {
    if (dependency)
      task->clock.merge(dependency->clock);
    if (!dependency || dependency->done)
      continue;
    dependency->dependents.push_back(task);
    ++task->unfinishedDependencies;
  }
  if (task->unfinishedDependencies == 0)
    ready.push_back(task);
  return task;
}

bool Scheduler::runOne() {
  // A change of priorities now and then reaches the orders between the extremes.
  if (random() % 256 == 0)
    drawPriorities();
  std::ranges::stable_sort(ready, {}, [&](const TaskRef &task) {
    uint64_t mixed = (task->lane + salt) * 0x9E37'79B9'7F4A'7C15;
    return task->work ? (mixed ^ mixed >> 32) * 0xD6E8'FEB8'6659'FD93 : 0;
  });
  auto finished = std::ranges::find_if(ready, [&](const TaskRef &task) {
    races.enter(task->lane, task->clock);
    return !task->work || task->work();
  });
  if (finished == ready.end())
    return false;
  TaskRef task = std::move(*finished);
  ready.erase(finished);
  for (const TaskRef &dependent : task->dependents)
    if (--dependent->unfinishedDependencies == 0)
      ready.push_back(dependent);
  task->finish();
  return true;
}

void Scheduler::observe(const Task &task) {
  observed.merge(task.clock);
  races.forget(observed);
}

void Scheduler::observeAll() {
  observed = added;
  races.forget(observed);
}

void Scheduler::dropAll() {
  // One at a time, because destroying a long chain from its head would overflow the stack.
  while (!ready.empty()) {
    TaskRef task = std::move(ready.back());
    ready.pop_back();
    ready.insert(ready.end(), task->dependents.begin(), task->dependents.end());
    task->finish();
  }
  observeAll();
}

} // namespace cudasim
