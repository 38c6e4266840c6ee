add_library(dtc_inspect STATIC
  cost/costs.cpp
  cost/estimate.cpp
  cost/hardware.cpp
  cost/largest_buffers.cpp
  cost/loader_bytes.cpp
  cost/slow_paths.cpp
  cost/work.cpp
  inspect.cpp
  profile/profile.cpp
)
target_link_libraries(dtc_inspect PUBLIC dtc_plan dtc_recipe PRIVATE nlohmann_json::nlohmann_json)

# The page of `dtc inspect --html`. Its scripts are joined in this order.
set(scripts format widgets plan summary memory schedule parameters modules layout graph main)
list(TRANSFORM scripts REPLACE ".+" "page/\\0.js")
list(JOIN scripts , joined)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(
  OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/page_sources.h.inc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/page_sources.h.inc
          "-DCONSTANTS=kPageHtml=page/page.html;kPageStyle=page/page.css;kPageScript=${joined}"
          -P ${embed}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${embed} page/page.html page/page.css ${scripts}
  VERBATIM)
add_library(dtc_page STATIC page/page.cpp
            ${CMAKE_CURRENT_BINARY_DIR}/page_sources.h.inc)
target_link_libraries(dtc_page PUBLIC dtc_inspect PRIVATE nlohmann_json::nlohmann_json)
