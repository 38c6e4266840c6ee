add_subdirectory(graph)
add_subdirectory(dist)
add_subdirectory(plan)
add_subdirectory(kernel)
