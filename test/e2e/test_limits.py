"""Input past the bounds of docs/limits.md is refused, without a large allocation."""

import os
import subprocess
import textwrap

import pytest
from harness import BIN

# The compiler takes 100 MB with any input.
MOST_BYTES = 400e6


def refusal(project, file):
    command = [BIN / "dtc", "compile", file, "-o", "plan", "--set", 'data.shapes.x="f32[4]"']
    with subprocess.Popen(command, cwd=project.path, stderr=subprocess.PIPE, text=True) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 2, message[:1000]
    assert usage.ru_maxrss * 1024 < MOST_BYTES
    assert file in message
    return message


CASES = {
    "loop": ("while True:\n    pass", "more than 10000000 steps"),
    "unrolling": ("while True:\n    x = x + 1", "unrolls too far"),
    "list": ("a = [0] * 10**11", "more than 10000000 steps"),
    "string": ("a = 'a'\nwhile True:\n    a += a", "more than 10000000 steps"),
    "recursion": ("def f(n):\n    return f(n + 1)\nf(0)", "nested more than 200 deep"),
    "brackets": ("(" * 10**5 + ")" * 10**5, "nested more than 200 deep"),
    "chain": ("1+" * 10**5 + "1", "nested more than 2500 deep"),
    "tensor": ("zeros(10**9, 10**9)", "more than 2^48 elements"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_model_that_goes_too_far(project, case):
    body, expected = CASES[case]
    head = "module M():\n    w = Parameter(ones(4))\n    def forward(x):\n"
    project.write("model.dt", head + textwrap.indent(f"{body}\nreturn (x * w).sum()\n", " " * 8))
    assert expected in refusal(project, "model.dt")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("big.dt", "at most 1"), ("big.toml", "at most 1"), ("big.pt2", "not a .pt2")],
)
def test_a_huge_file_is_not_read(project, name, expected):
    os.truncate(project.write(name, ""), 1 << 32)
    assert expected in refusal(project, name)
