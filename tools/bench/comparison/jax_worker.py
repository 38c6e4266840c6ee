"""The JAX contender: the whole step is one jitted function, which updates its state in place."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax import Array
from safetensors.numpy import load_file

from comparison.jax_models import FAMILIES, Arrays, lay_out
from comparison.protocol import connect, serve
from comparison.workloads import BATCHES, Workload

State = tuple[Arrays, optax.OptState]


def make_optimizer(workload: Workload) -> optax.GradientTransformation:
    """PyTorch's update rules: only adamw keeps weight decay out of the gradient."""
    o = workload.optimizer
    clip = [optax.clip_by_global_norm(workload.clip_grad_norm)] if workload.clip_grad_norm else []
    decay = [optax.add_decayed_weights(o["weight_decay"])] if o["weight_decay"] else []
    if o["name"] == "sgd":
        rule = [optax.trace(o["momentum"])] if o["momentum"] else []
    else:
        rule = [optax.scale_by_adam(o["betas"][0], o["betas"][1], o["eps"])]
    stages = rule + decay if o["name"] == "adamw" else decay + rule
    return optax.chain(*clip, *stages, optax.scale(-o["lr"]))


def main() -> None:
    job, replies = connect()
    workload, optimizer = job.workload, make_optimizer(job.workload)
    dtype = jnp.bfloat16 if job.device == "cuda" else jnp.float32

    def load(file: str) -> Arrays:
        return {
            k: jax.device_put(lay_out(k, v).copy()) for k, v in load_file(job.path(file)).items()
        }

    def cast(arrays: Arrays) -> Arrays:
        return {k: v.astype(dtype) if v.dtype == jnp.float32 else v for k, v in arrays.items()}

    def loss_of(weights: Arrays, batch: Arrays) -> Array:
        return FAMILIES[workload.family](workload.size, cast(weights), cast(batch))

    @partial(jax.jit, donate_argnums=0)
    def train(state: State, batch: Arrays) -> tuple[State, Array]:
        weights, moments = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        updates, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments), loss

    weights, data, n = load("weights.safetensors"), load("data.safetensors"), workload.batch
    state = weights, jax.jit(optimizer.init)(weights)
    feed = itertools.cycle(
        [{k: v[i * n : (i + 1) * n] for k, v in data.items()} for i in range(BATCHES)]
    )

    def step() -> Array:
        nonlocal state
        state, loss = train(state, next(feed))
        return loss

    serve(job, replies, step, lambda: jax.block_until_ready(state))


if __name__ == "__main__":
    main()
