add_executable(dtc-run main.cpp)
target_link_libraries(dtc-run PRIVATE dtc_tools_common)
