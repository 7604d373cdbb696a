import re
import shutil

from helpers import ROOT, load

from pipeline.data.scenes import write_scenes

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
