"""The sdist and a git URL build under build isolation, against the torch that the user has."""

import pytest
from environments import ROOT, UV, VERSION, environment, run, run_the_readme

SOURCES = {
    "sdist": ROOT / f"dist/graphbolt-{VERSION}.tar.gz",
    "git": f"git+{ROOT.as_uri()}",
}
# Neither the oldest nor the newest, which a build that missed it might take.
TORCH = "2.14.1"
# Nothing here is timed, and this builds in a third of the time.
UNOPTIMISED = {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0"}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_it_is_built_against_the_installed_torch(installer, source, folder):
    python = environment(folder, f"torch=={TORCH}")
    commands = {
        "pip": [python, "-m", "pip", "install", "--no-cache-dir"],
        "uv": [UV, "pip", "install", "--no-cache", "--python", "env"],
    }
    run(*commands[installer], SOURCES[source], cwd=folder, **UNOPTIMISED)
    report = run_the_readme(python, cwd=folder)
    assert report["Built for torch"] == report["torch"].split("+")[0] == TORCH
