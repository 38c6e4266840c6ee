add_library(dtc_run STATIC
  array_batches.cpp
  changes.cpp
  checkpointer.cpp
  evaluation.cpp
  filler_rows.cpp
  folder_claim.cpp
  migration.cpp
  retrieval.cpp
  run.cpp
  run_folder.cpp
  run_record.cpp
  settings.cpp
  start.cpp
  step_report.cpp
)
# A plan holds its recipe as text, so a run needs the recipe's reader.
target_link_libraries(dtc_run PUBLIC dtc_checkpoint dtc_data dtc_executor dtc_recipe
                              PRIVATE dtc_weights nlohmann_json::nlohmann_json)
