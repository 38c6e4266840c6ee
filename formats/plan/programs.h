// Finding a plan's programs by their kind.
#pragma once

#include "formats/plan/plan_generated.h"

namespace dtc {

/// In the plan's order.
inline std::vector<const fb::ProgramT *> programsOf(const fb::PlanT &plan, fb::ProgramKind kind) {
  std::vector<const fb::ProgramT *> found;
  for (const auto &program : plan.programs)
    if (program->kind == kind)
      found.push_back(program.get());
  return found;
}

/// The first program of this kind, or null.
inline const fb::ProgramT *findProgram(const fb::PlanT &plan, fb::ProgramKind kind) {
  for (const auto &program : plan.programs)
    if (program->kind == kind)
      return program.get();
  return nullptr;
}

/// The first training program, which every valid plan has.
inline const fb::ProgramT &trainingProgram(const fb::PlanT &plan) {
  return *findProgram(plan, fb::ProgramKind::Train);
}

/// The first evaluation program, or null if the recipe has nothing to evaluate.
inline const fb::ProgramT *evaluationProgram(const fb::PlanT &plan) {
  return findProgram(plan, fb::ProgramKind::Evaluate);
}

} // namespace dtc
