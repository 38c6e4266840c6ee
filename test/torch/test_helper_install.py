import os
import shutil
import subprocess
import sys

from harness import ROOT


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_pip_installs_the_helper_from_a_git_url(project):
    origin, target = project.path / "origin", project.path / "site"
    shutil.copytree(ROOT / "tools" / "python", origin / "tools" / "python")
    identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        call("git", *words, cwd=origin)
    # Its dependencies and its build back end are in this environment already.
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    url = f"git+{origin.as_uri()}#subdirectory=tools/python"
    call(sys.executable, "-m", "pip", "install", *offline, "--target", target, url)
    shutil.rmtree(origin)

    environment = {**os.environ, "PYTHONPATH": str(target)}
    version = call(target / "bin" / "dtc-torch", "--version", env=environment)
    assert version.split() == ["dtc-torch", project.run("dtc", "--version").stdout.split()[1]]
    assert (target / "dtc_torch" / "py.typed").exists()
