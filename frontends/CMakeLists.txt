add_subdirectory(recipe)
