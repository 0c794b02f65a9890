"""The wheel holds everything, and runs outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT

SOURCES = ["tracestore", "replay", "migrations", "sample_traces"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("checkout")
    for name in SOURCES:
        ignore = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    [path] = copy.glob("dist/*.whl")
    return path


def test_it_holds_every_source_file_under_one_package(wheel):
    expected = {
        f"tracestore/{os.path.relpath(folder, wheel.parents[1])}/{file}".replace(
            "tracestore/tracestore", "tracestore"
        )
        for name in SOURCES
        for folder, _, files in os.walk(wheel.parents[1] / name)
        for file in files
    }
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == expected


def test_the_demo_runs_from_it(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")

    def run(*args):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *args], cwd=tmp_path, env=environment)

    where = run("-c", "from tracestore.replay import errors; print(errors.__file__)")
    assert where.decode().startswith(str(tmp_path / "site"))
    assert b"desk-7" in run("-m", "tracestore", "demo")
