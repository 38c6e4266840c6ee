dtc_mlir_library(dtc_init SOURCES init.cpp LINKS dtc_lang)

add_executable(dtc listener.cpp main.cpp)
target_link_libraries(dtc PRIVATE dtc_driver dtc_checkpoint dtc_init dtc_page dtc_tools_common)
# `dtc train` hands over to it.
add_dependencies(dtc dtc-run)
