dtc_tablegen(dtc_passes_generated passes.td "passes.h.inc -gen-pass-decls -name Dtc")

# What including compiler/passes.h needs.
add_library(dtc_pass_declarations INTERFACE)
target_link_libraries(dtc_pass_declarations INTERFACE dtc_kernel dtc_plan_dialect dtc_transfer)
add_dependencies(dtc_pass_declarations dtc_passes_generated)

dtc_mlir_library(dtc_slow_paths SOURCES slow_paths.cpp LINKS dtc_graph)

dtc_mlir_library(dtc_interpreter SOURCES interpreter/interpreter.cpp LINKS dtc_dist)

dtc_mlir_library(dtc_passes
  SOURCES
    accumulation/accumulate.cpp
    accumulation/micro_axis.cpp
    accumulation/repeat_micro_batch.cpp
    accumulation/shares.cpp
    autodiff/autodiff.cpp
    autodiff/observers.cpp
    control/conditions.cpp
    control/form_branches.cpp
    control/form_loops.cpp
    control/guards.cpp
    control/region_body.cpp
    masks/affine.cpp
    masks/comparison.cpp
    masks/recognize_masks.cpp
    memory/arena.cpp
    memory/assign_buffers.cpp
    memory/min_cut.cpp
    memory/packing.cpp
    memory/recompute.cpp
    memory/recompute_choice.cpp
    memory/segments.cpp
    memory/squeeze.cpp
    precision/compress_gradients.cpp
    precision/lower_precision.cpp
    precision/narrow_products.cpp
    precision/rounding.cpp
    offload/commands.cpp
    offload/evict.cpp
    offload/offload.cpp
    offload/regions.cpp
    offload/stream_calls.cpp
    offload/update_early.cpp
    rows/draws.cpp
    rows/lower_checks.cpp
    rows/mask_rows.cpp
    rows/row_analysis.cpp
    rows/total_metrics.cpp
    savings/chunk_rows.cpp
    savings/head.cpp
    savings/hoist_products.cpp
    savings/join_products.cpp
    savings/row_cut.cpp
    savings/selection.cpp
    savings/skip_unread.cpp
    savings/thin_scatters.cpp
    schedule/assign_streams.cpp
    schedule/bucket_collectives.cpp
    schedule/hoist_conditions.cpp
    schedule/memory_use.cpp
    schedule/overlap.cpp
    schedule/schedule.cpp
    sharding/experts.cpp
    sharding/insert_reshards.cpp
    sharding/mesh.cpp
    sharding/partition.cpp
    sharding/parts.cpp
    sharding/programs.cpp
    sharding/propagate_placements.cpp
    sharding/report_copies.cpp
    sharding/reshard.cpp
    sharding/solver.cpp
    sharding/split_weights.cpp
    sharding/stacks.cpp
    sharding/stored_state.cpp
    sharding/strand.cpp
    sharding/weight_analysis.cpp
    simplify.cpp
  LINKS dtc_pass_declarations)

dtc_mlir_library(dtc_compiler
  SOURCES dumps.cpp emit/emit.cpp emit/job.cpp emit/members.cpp pipeline.cpp stages.cpp
  LINKS dtc_passes dtc_fusion dtc_codegen dtc_plan)

add_subdirectory(fusion)
add_subdirectory(codegen)
