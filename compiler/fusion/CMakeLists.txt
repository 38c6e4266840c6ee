dtc_mlir_library(dtc_fusion
  SOURCES
    access.cpp
    batch_calls.cpp
    bias.cpp
    expand_convolution.cpp
    expand_primitives.cpp
    expand_sequences.cpp
    form_convolutions.cpp
    form_matmuls.cpp
    fuse_loops.cpp
    grouping.cpp
    kernel_table.cpp
    loop_builder.cpp
    pipeline.cpp
    space.cpp
    split_reductions.cpp
  LINKS dtc_pass_declarations)
