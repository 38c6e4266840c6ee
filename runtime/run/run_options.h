#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dtc {

/// How a plan is to be run: what dtc-run's command line says, or a program that has its own loop.
struct RunOptions {
  std::string plan;
  /// Whether `dtc train` has just compiled the plan for this run, whose folder is to keep it.
  bool keepsPlan = false;
  /// The run's folder.
  std::string out;
  /// "KEY=VALUE".
  std::vector<std::string> overrides;
  /// For each rank.
  std::optional<int> threads;
  std::optional<int64_t> stopAfter;
  bool resume = false;
  /// The keys whose overrides from earlier commands are to end.
  std::vector<std::string> unset;
  /// What may have changed underneath the run: "model" or "data".
  std::vector<std::string> accept;
  /// The checkpoint to start from, as findCheckpoint takes it.
  std::string from;
  std::optional<int> maxRestarts;
  /// The file for a timeline, and how many steps that covers.
  std::string trace;
  std::optional<int64_t> traceSteps;
  /// Whether to time each kernel, and over how many steps.
  bool profile = false;
  std::optional<int64_t> profileSteps;

  /// In place of training: print the metrics, or write the model's outputs to this file.
  bool evaluate = false;
  std::string predict;
  /// For those two: "validation", "test", or empty for the default.
  std::string split;

  bool trains() const { return !evaluate && predict.empty(); }
};

} // namespace dtc
