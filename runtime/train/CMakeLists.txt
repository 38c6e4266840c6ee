add_library(dtc_train STATIC
  console.cpp
  feed.cpp
  inference.cpp
  means.cpp
  metrics_file.cpp
  outputs.cpp
  profiler.cpp
  reporter.cpp
  save_policy.cpp
  summary.cpp
  tensorboard.cpp
  timing.cpp
  trace.cpp
  trainer.cpp
)
target_include_directories(dtc_train SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(dtc_train PUBLIC dtc_inspect dtc_run
                                PRIVATE dtc_cpu_device dtc_cuda_device nlohmann_json::nlohmann_json)
