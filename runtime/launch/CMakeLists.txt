add_library(dtc_launch STATIC compiler_process.cpp job.cpp launcher.cpp stop_signals.cpp supervisor.cpp watchdog.cpp)
target_link_libraries(dtc_launch PUBLIC dtc_comm)
