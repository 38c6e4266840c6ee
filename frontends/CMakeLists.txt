add_subdirectory(lang)
add_subdirectory(torch)
add_subdirectory(step)
