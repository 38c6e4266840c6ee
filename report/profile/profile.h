// Where the time of a step went, by kernel, against what the device can do.
#pragma once

#include "report/cost/work.h"

namespace dtc {

/// Counts and times are for one step on one rank: the means over the steps and over the ranks.
struct Profile {
  struct Timing {
    double calls = 0;
    double seconds = 0;
  };
  /// What one rank measured.
  struct Measurement {
    double stepSeconds = 0;
    double dataSeconds = 0;
    /// For each of the commands that `add` gets.
    std::vector<Timing> commands;
  };

  /// A place in the user's model.
  struct Site {
    std::string module;
    std::string source;
    Timing timing;
  };
  /// All that one kernel, or one kind of collective or transfer, did in one phase.
  struct Row {
    std::string name, kind, shape, phase;
    Timing timing;
    double slowestRankSeconds = 0;
    double flops = 0;
    double bytes = 0;
    /// In units per second; 0 where there is none, as for a collective.
    double flopsCeiling = 0;
    double bytesCeiling = 0;
    /// The slowest first.
    std::vector<Site> sites;
  };

  /// Fills in all that follows `steps`, once `ceilings` is set.
  void add(const fb::PlanT &plan, const std::vector<const fb::CommandT *> &commands,
           const std::vector<Measurement> &ranks);
  std::string asText() const;
  std::string asJson() const;

  std::string device;
  /// Its name is "measured", or that of a GPU whose maker states these rates.
  DeviceModel ceilings{};
  int64_t steps = 0;
  int64_t ranks = 0;
  double stepSeconds = 0;
  /// The parts of the step in which the stream of kernels waited for data, and for anything else.
  double dataSeconds = 0;
  double idleSeconds = 0;
  /// The slowest first.
  std::vector<Row> rows;
};

} // namespace dtc
