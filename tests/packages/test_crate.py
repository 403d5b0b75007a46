"""The crate can be packaged, and the project in the manual samples through that package."""

import re

from environments import ROOT, VERSION, code_block, environment, run


def test_a_new_crate_samples_through_the_package(folder):
    python = environment(folder, "torch==2.11.0")
    torch = run(python, "-c", "import torch; print(torch.__path__[0])", cwd=folder).strip()
    variables = {"LIBTORCH": torch, "LD_LIBRARY_PATH": f"{torch}/lib"}
    variables |= {"CARGO_TARGET_DIR": str(folder / "target"), "CARGO_PROFILE_DEV_DEBUG": "0"}
    run("cargo", "package", "--locked", "--allow-dirty", cwd=ROOT, **variables)
    run("tar", "xf", f"target/package/graphbolt-{VERSION}.crate", cwd=folder)

    manifest, project = code_block("docs/rust.md", "toml"), folder / "sampler"
    (project / "src").mkdir(parents=True)
    (project / "src/main.rs").write_text(code_block("docs/rust.md", "rust"))
    packaged = f'path = "../graphbolt-{VERSION}"'
    (project / "Cargo.toml").write_text(re.sub(r'git = ".*?"', packaged, manifest))
    assert len(run("cargo", "run", cwd=project, **variables).splitlines()) == 2
