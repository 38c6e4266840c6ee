"""The recipe that an export starts its user off with."""

ARCHIVE = "model.pt2"
EVAL_ARCHIVE = "eval.pt2"
EXAMPLES = "examples.safetensors"


def starter_recipe(
    *, inputs: list[str], batch_size: int, is_fixed: bool, has_weights: bool, has_eval: bool
) -> str:
    model = [f'source = "{ARCHIVE}"']
    if has_eval:
        model.append(f'eval_source = "{EVAL_ARCHIVE}"')
    if not has_weights:
        model.append('weights = "model.safetensors"  # name yours: the archive holds none')
    lines = [
        "[model]",
        *model,
        "",
        "[data]",
        f'train = "{EXAMPLES}"  # one array for each of: {", ".join(inputs)}',
        f"batch_size = {batch_size}" + ("  # the archive takes no other" if is_fixed else ""),
        "",
        "[train]",
        "epochs = 1",
        "",
        "[optimizer]",
        'name = "adamw"',
        "lr = 1e-4",
        "",
        "[parallel]",
        "data = 1  # ranks",
        "zero = 0  # 3 shards parameters, gradients and the optimizer's state",
    ]
    return "\n".join(lines) + "\n"
