"""Checks and times dtc on a machine's GPUs.

This package travels in the bundle. It keeps to Python 3.9 and its standard library, except that
`torch_worker` and `torch_models`, which run in processes of their own, need PyTorch.
"""
