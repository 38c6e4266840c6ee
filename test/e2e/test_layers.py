"""The build holds the folders to their one-way dependencies."""

import subprocess

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("runtime/train/x.cpp", "llvm/ADT/StringRef.h"),
        ("runtime/executor/x.h", "compiler/pipeline.h"),
        ("compiler/x.cpp", "runtime/executor/executor.h"),
        ("dialects/graph/x.td", "compiler/passes.td"),
        ("support/x.h", "../formats/plan/shard.h"),
    ],
)
def test_the_build_refuses_an_include_against_the_layers(project, source, header):
    project.write(source, f'#include "support/error.h"\n#include "{header}"')
    command = ["cmake", f"-DROOT={project.path}", "-P", ROOT / "cmake" / "check_includes.cmake"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("CMake Error") == 1
    assert f"{source} includes {header}" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("linked", "status"), [("dtc_support", 0), ("dtc_compiler", 1), ("LLVM", 1)]
)
def test_the_build_refuses_a_link_against_the_layers(project, linked, status):
    project.write(
        "CMakeLists.txt",
        f"""
        cmake_minimum_required(VERSION 3.25)
        project(layers NONE)
        include("{ROOT}/cmake/layers.cmake")
        foreach(folder support compiler runtime/train)
          add_subdirectory(${{folder}})
        endforeach()
        target_link_libraries(dtc_train INTERFACE {linked})
        dtc_check_links(${{PROJECT_SOURCE_DIR}})
        """,
    )
    for folder in ("support", "compiler", "runtime/train"):
        name = folder.rpartition("/")[2]
        project.write(f"{folder}/CMakeLists.txt", f"add_library(dtc_{name} INTERFACE)")
    command = ["cmake", "-GNinja", "-S", project.path, "-B", project.path / "build"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status
    assert (f"dtc_train links {linked}" in result.stderr) == bool(status)
