add_subdirectory(common)
add_subdirectory(dtc-run)
add_subdirectory(dtc)
add_subdirectory(dtc-opt)
