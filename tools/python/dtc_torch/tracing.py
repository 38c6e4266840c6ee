"""Runs torch.export on a model, in the modes for training and for evaluation."""

import torch
from torch.export import ExportedProgram

from dtc_torch import meta
from dtc_torch.model_state import attributes_kept, modes_of, set_modes, train_all_but_frozen
from dtc_torch.objective import Batch, Objective, restore_names


def trace_training(objective: Objective, batch: Batch) -> ExportedProgram:
    """Leaves the model in the modes in which it was traced."""
    model = objective.model
    if model.training:
        return _trace(objective, batch)
    given = modes_of(model)
    frozen = {id(parameter) for parameter in model.parameters() if not parameter.requires_grad}
    train_all_but_frozen(model, given, frozen)
    program, traced = _trace(objective, batch), modes_of(model)
    # A teacher is just as frozen if it only runs under no_grad, which only a trace shows.
    frozen |= {id(model.get_parameter(name)) for name in _used_only_without_gradients(program)}
    train_all_but_frozen(model, given, frozen)
    return program if modes_of(model) == traced else _trace(objective, batch)


def trace_evaluation(objective: Objective, batch: Batch) -> ExportedProgram:
    modes = modes_of(objective.model)
    try:
        objective.model.eval()
        return _trace(objective, batch)
    finally:
        # A module may do more in eval() than set its flag, and undo that in train().
        objective.model.train()
        set_modes(modes)


def _trace(objective: Objective, batch: Batch) -> ExportedProgram:
    # AUTO lets a model fix the batch size, where DYNAMIC would refuse it.
    shapes = {name: {0: torch.export.Dim.AUTO} for name in batch}
    with attributes_kept(objective.model), meta.stand_ins(objective.model) as empty:
        program = torch.export.export(objective, (batch,), dynamic_shapes=(shapes,))
    restore_names(program, objective.model)
    meta.leave_out(program, empty)
    return program


def _used_only_without_gradients(program: ExportedProgram) -> list[str]:
    def is_no_grad(node: torch.fx.Node) -> bool:
        return node.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not node.args[0]

    names = program.graph_signature.inputs_to_parameters
    return [
        names[node.name]
        for node in program.graph.find_nodes(op="placeholder")
        if node.name in names and node.users and all(map(is_no_grad, node.users))
    ]
