// The cost model: a training step played through on paper.
#pragma once

#include "formats/plan/inlined_program.h"
#include "report/cost/hardware.h"

namespace dtc {

/// Of one rank, for a step that skips all conditional work. Times are in seconds.
struct StepEstimate {
  static StepEstimate of(const fb::PlanT &plan, const fb::ProgramT &program,
                         const Hardware &hardware);
  /// Of the training program that takes longest.
  static StepEstimate of(const fb::PlanT &plan, const Hardware &hardware);

  double seconds = 0;
  /// These three add up to the step: kernels run, or wait for a collective, or for offload memory.
  double compute = 0, exposedCommunication = 0, exposedOffload = 0;
  /// Of collectives, hidden or not.
  double communication = 0;
  /// To other ranks, and to or from offload memory.
  double bytesSent = 0, bytesOffloaded = 0;
};

/// When each command of a step runs, by the same model.
struct Timeline {
  struct Run {
    const fb::CommandT *command = nullptr;
    double start = 0, end = 0;
  };
  /// Runs [firstRun, endRun) are the first of `count` iterations, which each take `period`.
  struct Loop {
    size_t firstRun = 0, endRun = 0;
    int64_t count = 0;
    double start = 0, period = 0;
  };

  /// It points into `program`. Either all conditional work runs, or none.
  static Timeline of(const fb::PlanT &plan, const InlinedProgram &program, const Hardware &hardware,
                     bool takesBranches);

  double seconds = 0;
  std::vector<Run> runs;
  /// A loop follows those inside it.
  std::vector<Loop> loops;
};

} // namespace dtc
