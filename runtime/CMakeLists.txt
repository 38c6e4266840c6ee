add_subdirectory(plan)
add_subdirectory(data)
