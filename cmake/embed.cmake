# A script: cmake -DOUTPUT=FILE "-DCONSTANTS=NAME=FILE,FILE...;..." -P embed.cmake
# Writes a header that defines each NAME as the text of its files, one after another.

set(header "#include <string_view>\n")
foreach(constant IN LISTS CONSTANTS)
  string(REGEX REPLACE "[=,]" ";" files ${constant})
  list(POP_FRONT files name)
  string(APPEND header "inline constexpr std::string_view ${name} = R\"embedded(")
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(APPEND header "${text}")
  endforeach()
  string(APPEND header ")embedded\";\n")
endforeach()
file(WRITE ${OUTPUT} "${header}")
