import importlib.util
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from harness import Project

NEEDS = ("torch", "torchvision", "timm", "transformers")


class SkippedModule(pytest.Module):
    def collect(self):
        pytest.skip(f"{self.path.name} needs PyTorch; ./dev install-torch installs it")


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.name == "test_ops_page.py" or all(map(importlib.util.find_spec, NEEDS)):
        return None
    return SkippedModule.from_parent(parent, path=module_path)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
