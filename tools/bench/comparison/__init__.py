"""Times dtc's training step beside PyTorch's and JAX's. docs/performance.md gives the method.

`cli` runs the rounds, and `contenders` starts and times the processes, with which `protocol` talks.
Only those processes import a framework: `referee`, `torch_worker` and `jax_worker`. A new workload
is a line in `workloads` and, for a new family, a function in `torch_models` and in `jax_models`.
"""
