add_library(dtc_train STATIC
  changes.cpp
  console.cpp
  evaluate.cpp
  feed.cpp
  folder_claim.cpp
  inference.cpp
  keeper.cpp
  metrics.cpp
  metrics_file.cpp
  outputs.cpp
  profiler.cpp
  provenance.cpp
  reporter.cpp
  retrieval.cpp
  run_folder.cpp
  save_policy.cpp
  settings.cpp
  start.cpp
  step_report.cpp
  summary.cpp
  tensorboard.cpp
  trace.cpp
  trainer.cpp
)
target_include_directories(dtc_train SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
# A plan holds its recipe as text, so the loop needs the recipe's reader.
target_link_libraries(dtc_train PUBLIC dtc_checkpoint dtc_data dtc_executor dtc_inspect dtc_recipe
                                PRIVATE dtc_cpu_device dtc_cuda_device dtc_weights nlohmann_json::nlohmann_json)
