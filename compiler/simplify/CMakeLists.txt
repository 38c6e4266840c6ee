dtc_pass_library(dtc_simplify
  SOURCES
    chunk_rows.cpp
    head.cpp
    row_cut.cpp
    row_support.cpp
    selection.cpp
    simplify.cpp
    skip_unread.cpp
    thin_scatters.cpp
  LINKS dtc_structure dtc_target)
