import pytest
from harness import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For runs that several tests of a file compare with."""
    return Project(tmp_path_factory.mktemp("shared"))
