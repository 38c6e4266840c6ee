"""Checks and times dtc on a machine's GPUs.

This package travels in the bundle. It keeps to Python 3.9 and its standard library, except that
the two `torch_` modules, which run in a process of their own, need PyTorch.
"""
