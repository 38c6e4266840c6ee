# What both the compiler and the runtime read. None of it may use MLIR.
add_subdirectory(plan)
add_subdirectory(recipe)
add_subdirectory(weights)
