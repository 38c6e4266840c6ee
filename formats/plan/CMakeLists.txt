add_custom_command(
  OUTPUT plan_generated.h
  COMMAND flatbuffers::flatc --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          -o ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/plan.fbs
  DEPENDS plan.fbs)

add_library(dtc_plan STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/plan_generated.h
  check_commands.cpp
  check_kernel.cpp
  commands.cpp
  inlined_program.cpp
  plan_file.cpp
  shard.cpp
  slow_product.cpp
  traffic.cpp
  validate.cpp
)
target_link_libraries(dtc_plan PUBLIC dtc_support)
