dtc_unit_test(recipe_test SOURCES recipe_test.cpp LINKS dtc_recipe)

dtc_unit_test(frontends_test MLIR
  SOURCES
    language_test.cpp
    model_test.cpp
    project.cpp
    update_test.cpp
  LINKS dtc_import_recipe)
target_compile_definitions(frontends_test PRIVATE "DTC_MODELS=\"${PROJECT_SOURCE_DIR}/models\"")
