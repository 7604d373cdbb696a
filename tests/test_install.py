"""The package as users install it."""

import re
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT, clean_environment, command, lines, load, write

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PIP = [sys.executable, "-m", "pip", "-q"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The files that git tracks, or would."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("checkout")
    tracked = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in tracked.splitlines():
        if (ROOT / name).is_file():
            write(folder / name, (ROOT / name).read_bytes())
    for words in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-mx"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", folder, f"git+{checkout.as_uri()}"], check=True)
    return next(folder.glob("*.whl"))


def test_the_light_requirements_are_among_the_full_ones():
    light = {line for line in (ROOT / "requirements/runtime.txt").read_text().splitlines() if not line.startswith("#")}
    assert light < set(PROJECT["project"]["dependencies"])


def test_every_imported_library_is_declared():
    from importlib.metadata import packages_distributions

    def plain(requirement):
        return re.split(r"[^\w-]", requirement)[0].lower().replace("_", "-")

    groups = [PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"].values()]
    declared, providers = {plain(one) for group in groups for one in group}, packages_distributions()
    source = "\n".join(path.read_text() for path in (ROOT / "pipeline").rglob("*.py"))
    imported = {
        one or other for one, other in re.findall(r"(?m)^ *(?:import (\w+)[\w. ]*$|from (\w+)\S* import )", source)
    }
    libraries = imported - sys.stdlib_module_names - {"pipeline"}
    assert {"numpy", "torch"} <= libraries
    assert [name for name in libraries if not declared & set(map(plain, providers.get(name, [name])))] == []


@pytest.mark.slow
def test_an_installed_copy_is_whole_and_runs_the_demo_from_another_folder(checkout, wheel, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, wheel], check=True)
    for source, target in (("pipeline", "pipeline"), ("conf", "pipeline/conf")):
        names = [path.relative_to(checkout / source) for path in (checkout / source).rglob("*")]
        assert [name for name in names if not (site / target / name).exists()] == []
    elsewhere = {"cwd": tmp_path, "env": clean_environment(PYTHONPATH=str(site))}
    where = "import pipeline.conf as c, pipeline as p; print(c.__file__, p.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where], text=True, **elsewhere).count(str(site)) == 2
    done = command("demo", "images=16", "epochs=1", "imgsz=64", "out=demo", **elsewhere)
    assert done.returncode == 0 and (tmp_path / "demo" / "report.html").exists(), done.stderr


def test_the_light_install_detects_watches_and_scores_without_torch(demo, wheel, tmp_path):
    patience = ["--retries=0", "--timeout=10", "--dry-run", "--no-deps", "--ignore-installed", "--no-cache-dir"]
    if subprocess.run([*PIP, "install", *patience, "defusedxml"], capture_output=True).returncode:
        pytest.skip("needs a package index")
    light = tmp_path / "light"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", light], check=True)
    install = [*PIP, "--python", light, "install", "--no-compile"]
    subprocess.run([*install, "-c", ROOT / "constraints.txt", "-r", ROOT / "requirements/runtime.txt"], check=True)
    subprocess.run([*install, "--no-deps", wheel], check=True)
    assert not list(light.rglob("site-packages/torch"))

    def firesight(name, *words):
        words = [light / "bin" / "firesight", name, f"model={demo.model}", *words, f"out={tmp_path / name}"]
        return subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, env=clean_environment())

    for words in (
        ["detect", f"source={demo.video}"],
        ["watch", f"source={demo.video}", "persist=0.5", "port=0"],
        ["evaluate", f"data={demo.data}"],
    ):
        done = firesight(*words)
        assert done.returncode == 0, done.stderr
    assert "fire" in lines(tmp_path / "detect/predictions.jsonl")[-1]["classes"]
    assert "alarm" in [event["event"] for event in lines(tmp_path / "watch/events.jsonl")]
    assert load(tmp_path / "evaluate/metrics.json")["protocols"] == load(demo.out / "metrics.json")["protocols"]
    for name in ("train", "export", "crosscheck"):
        done = firesight(name, f"data={demo.data}")
        assert done.returncode == 2 and done.stderr.endswith("pip install -c constraints.txt .\n"), done.stderr
        assert not (tmp_path / name).exists()
    assert sum(path.stat().st_size for path in light.rglob("*") if not path.is_symlink()) < 10**9
