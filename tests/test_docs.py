import re
import shlex
import shutil

from helpers import ROOT, load

from pipeline import COMMANDS
from pipeline.config.request import Request
from pipeline.config.words import to_overrides
from pipeline.data.scenes import write_scenes
from pipeline.launch import stage

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_python_examples_run(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo.model, "runs/my-run")
    shutil.copy(demo.weights, "start.pt")
    write_scenes(tmp_path, {"train": 16, "val": 8, "test": 8}, 128, seed=7)
    shutil.copy(demo.video, "clip.mp4")
    shutil.copy(demo.images / "test0000.jpg", "photo.jpg")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), names)
    assert names["scored"].map50 == load(names["scored"].out / "metrics.json")["protocols"]["coco"]["map50"] > 0.5
    assert len(capsys.readouterr().out.splitlines()) >= 100


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page.name, name, anchor)


def test_every_command_in_the_manual_has_valid_keys(monkeypatch):
    text = "\n".join(block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    for name in re.findall(r"oc\.env:(\w+)", text):
        monkeypatch.setenv(name, "https://127.0.0.1/secret")
    commands = [
        shlex.split(line, comments=True) for line in re.findall(r"(?m)^firesight (.*)", text.replace("\\\n", ""))
    ]
    assert {name for name, *_ in commands} == set(COMMANDS) - {"demo"}
    for name, *words in commands:
        if "--multirun" not in words and not any(word.startswith(("resume=", "config=")) for word in words):
            kind = stage(name).Config
            Request(name, kind, to_overrides(name, kind, words)).resolve()
