dtc_mlir_library(dtc_lang
  SOURCES
    builtins/methods.cpp
    builtins/primitives.cpp
    builtins/python_functions.cpp
    builtins/scan.cpp
    builtins/update_primitives.cpp
    eval/arguments.cpp
    eval/conditions.cpp
    eval/copy_ops.cpp
    eval/evaluator.cpp
    eval/interpreter.cpp
    eval/tensor_math.cpp
    eval/trace.cpp
    language_model.cpp
    library.cpp
    naming.cpp
    settings.cpp
    syntax/expression_parser.cpp
    syntax/lexer.cpp
    syntax/parser.cpp
    syntax/source.cpp
    values/operators.cpp
    values/value.cpp
  LINKS dtc_dist dtc_graph dtc_recipe)
set_source_files_properties(eval/interpreter.cpp PROPERTIES
  COMPILE_DEFINITIONS "DTC_SOURCE_LIBRARY=\"${PROJECT_SOURCE_DIR}/models/lib\"")
