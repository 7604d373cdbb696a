"""What `train` and `run` settle before the first step, and what a model inherits."""

import shutil
from collections import Counter

import pytest
from helpers import load, write, write_image
from hypothesis import given
from hypothesis import strategies as st
from scripted import blank, draw, write_model
from training import record, tiny

from pipeline.data.audit.seen import SeenImages
from pipeline.data.scenes import write_scenes
from pipeline.errors import InputError
from pipeline.yolo import job, weights
from pipeline.yolo.teacher_choice import choose_teacher

__all__ = ["tiny"]  # a fixture


@pytest.fixture
def no_training(monkeypatch):
    """A command that gets as far as training is interrupted there."""
    from pipeline.yolo import fitting

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "fit", interrupt)
    return 130


def pictures(folder, count):
    return [write_image(folder / f"{number}.jpg") for number in range(count)]


def own_copy(tiny, tmp_path):
    return shutil.copytree(tiny["data"].parent, tmp_path / "data")


def test_what_later_stages_would_refuse_is_refused_before_anything_is_written(cli, tiny, tmp_path, no_training):
    boxless = own_copy(tiny, tmp_path)
    for labels in (boxless / "labels/test").iterdir():
        labels.write_text("")
    skies = pictures(tmp_path / "skies", 3)[0].parent
    cut = write(tmp_path / "cut/a.jpg", (skies / "0.jpg").read_bytes()[:900])
    cases = [
        ({"fire_classes": "flames"}, "flames"),
        ({"false_alarm_budget": 0.1}, "fire-free"),
        ({"data": boxless}, "No test image has a box"),
        ({"negatives": skies, "test_negatives": skies}, "0.jpg"),
        ({"test_negatives": cut.parent}, "a.jpg"),
        ({"test_negatives": tmp_path / "absent"}, "absent"),
        ({"second_look": tmp_path}, "config.json"),
        ({"teacher": tmp_path}, "config.json"),
        ({"unlabelled": skies}, "teacher=true"),
        ({"teacher": "true", "rect": True}, "rect="),
        ({"model": "yolov8n.yaml", "negatives": skies, "hardest": 1}, "hardest_for="),
    ]
    for keys, cause in cases:
        refused = cli("run", **tiny | {"second_look": "false"} | keys, code=2)
        assert cause in refused.error and not refused.out.exists(), keys


def test_overlapping_and_damaged_test_negatives_are_left_out_and_named(cli, tiny, tmp_path):
    skies = pictures(tmp_path / "skies", 10)
    others = pictures(tmp_path / "others", 4)
    for number, sky in enumerate(skies):  # some of them are held out for val
        shutil.copy(sky, tmp_path / "others" / f"again{number}.jpg")
    write(tmp_path / "others/cut.jpg", write_image(tmp_path / "whole.jpg").read_bytes()[:900])
    keys = {"negatives": skies[0].parent, "test_negatives": others[0].parent, "false_alarm_budget": 0.5}
    done = cli("run", **tiny | {"epochs": 1}, **keys, second_look="false")
    early = done.text.partition("Epoch ")[0]
    for text in (early, (done.out / "report.html").read_text()):
        assert "Left out 10 of the 15" in text and "again0.jpg" in text and "cut.jpg" in text
    rows = (done.out / "tables/images.csv").read_text().splitlines()
    assert len(rows) == 1 + 6 + 4 and not any("again" in row for row in rows)


def test_hardest_for_picks_the_negatives(cli, tiny, tmp_path, no_training):
    for name, score in (("a", 0.2), ("b", 0.9), ("c", 0.3), ("d", 0.7)):
        write_image(tmp_path / "negatives" / f"{name}.png", draw(blank(), (ord(name), 30, 200, 90), "fire", score))
    keys = {"negatives": tmp_path / "negatives", "hardest": 2, "hardest_for": write_model(tmp_path / "judge")}
    out = cli("train", **tiny, **keys, code=no_training).out
    assert sorted(path.name for path in out.glob("dataset/labels/*/negatives/*")) == ["b.txt", "d.txt"]


def test_the_model_itself_picks_the_hardest_by_default(cli, tiny, tmp_path, no_training):
    from pipeline.data.scenes import film

    quiet, *_, burning = film(4, 128, 96, 0)
    for name, pixels in (("a", quiet), ("looks like fire", burning), ("z", quiet[::-1].copy())):
        write_image(tmp_path / "negatives" / f"{name}.jpg", pixels)
    out = cli("train", **tiny, negatives=tmp_path / "negatives", hardest=1, code=no_training).out
    assert [path.name for path in out.glob("dataset/labels/*/negatives/*")] == ["looks like fire.txt"]


def test_a_download_is_announced_before_it_starts(cli, monkeypatch):
    from pipeline.data import downloads

    def offline(*_):
        raise downloads.DownloadFailed("no route")

    monkeypatch.setattr(downloads, "download", offline)
    for command in ("train", "run second_look=false"):
        text = cli(*command.split(), code=2).text
        assert "About to download the dataset dfire" in text and " GB" in text


@pytest.mark.parametrize("change", ["replaced", "deleted"])
def test_resume_refuses_changed_training_images(cli, tiny, tmp_path, no_training, change):
    data = own_copy(tiny, tmp_path)
    out = cli("train", **tiny | {"data": data}, code=no_training).out
    image = min((data / "images/train").iterdir())
    before = image.read_bytes()
    image.unlink()
    if change == "replaced":
        write_image(image)
    assert str(image) in cli("train", resume=out, out=None, code=2).error
    image.write_bytes(before)
    cli("train", resume=out, out=None, code=no_training)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=4), st.floats(0.01, 1), st.integers(0, 9))
def test_a_fraction_takes_its_share_of_every_set(sizes, fraction, seed):
    names = [f"set{folder}/{number}.jpg" for folder, size in enumerate(sizes) for number in range(size)]
    taken = job.sample(names, fraction, seed)
    assert len(set(taken)) == max(round(fraction * len(names)), 1) and set(taken) <= set(names)
    counts = Counter(name.partition("/")[0] for name in taken)
    for folder, size in enumerate(sizes):
        assert abs(counts[f"set{folder}"] - size * len(taken) / len(names)) <= 1


def test_a_model_has_seen_its_fraction_and_all_that_its_start_had(cli, demo, tiny, tmp_path):
    second = write_scenes(tmp_path / "second", {"train": 16, "val": 4}, 96, 2)
    taught = shutil.copytree(demo.model, tmp_path / "taught")
    lamps = pictures(tmp_path / "lamps", 2)
    write(taught / "seen.npz", SeenImages.of_paths(lamps).to_bytes())
    write(taught / "second_look_lessons.npz", b"the lessons")
    keys = tiny | {"data": f"[{tiny['data']},{second}]", "model": taught, "epochs": 1}
    first = cli("train", **keys, fraction=0.5).out
    again = cli("train", **tiny | {"model": first, "epochs": 1}).out

    stored = record(first / "best.pt")
    seen = stored.seen_images("")
    for folder in (first / "dataset/images/train").iterdir():
        assert sum(map(was_trained_on(seen), folder.rglob("*.jpg"))) == 8
    assert stored.merging and stored.thresholds.per_class and load(first / "run.json")["finished"]
    inherited = record(again / "best.pt")
    assert inherited.lessons == b"the lessons"
    ancestors = [*lamps, min((demo.data.parent / "images/train").iterdir())]
    strangers = pictures(tmp_path / "strangers", 2)
    assert inherited.seen_images("").has_seen([*ancestors, *strangers]).tolist() == [True] * 3 + [False] * 2


def was_trained_on(seen):
    return lambda path: SeenImages.of_paths([path]).digests_text() in seen.digests_text()


def test_names_of_models(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_downloaded", lambda base, key: f"cache/{base}.pt")
    own = write(tmp_path / "own.pt", "")
    assert weights.find_start("YOLO11s") == weights.Start("cache/yolo11s.pt")
    assert weights.find_start("yolo26n.yaml") == weights.Start(architecture="yolo26n.yaml")
    assert weights.find_start("yolov8m-p2.pt") == weights.Start("cache/yolov8m.pt", None, "yolov8m-p2.yaml")
    assert weights.find_start("yolov8n-p2.yaml", str(own)) == weights.Start(own, None, "yolov8n-p2.yaml")
    for names, cause in (
        (["yolov5n.pt"], "doesn't exist"),
        ([str(write(tmp_path / "a.onnx", ""))], "can't be trained"),
        ([str(own), str(own)], "is no .yaml"),
        (["yolo11n-p2.pt"], "no P2 head"),
        (["yolov8n.yaml", "absent.pt"], "start_from=absent.pt doesn't exist"),
    ):
        with pytest.raises(InputError, match=cause):
            weights.find_start(*names)


def test_only_auto_goes_on_without_a_teacher(tmp_path, monkeypatch):
    import huggingface_hub

    from pipeline.yolo import encoder

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(encoder, "_hub_answers", lambda: False)
    assert "out of reach" in choose_teacher("auto", False, {}, "auto").left_out
    assert "cutmix=" in choose_teacher("auto", False, {"cutmix": 0.1}, "auto").left_out
    for choice, is_needed in (("true", False), ("auto", True)):
        with pytest.raises(InputError, match="out of reach"):
            choose_teacher(choice, is_needed, {}, "auto")
    for name in (encoder.CONFIG, encoder.WEIGHTS):
        write(tmp_path / name, "")
    assert choose_teacher("auto", False, {}, str(tmp_path)).folder == tmp_path
