add_library(dtc_tools_common STATIC
  command_line.cpp
  run_flags.cpp
)
target_link_libraries(dtc_tools_common PUBLIC CLI11::CLI11 dtc_train)
