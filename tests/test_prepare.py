import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import SHARED, lines, load, needs_shared, snapshot, texture, write, write_image, yolo_dataset
from hypothesis import given
from hypothesis import strategies as st

from pipeline.boxes import Boxes
from pipeline.data.audit import search
from pipeline.data.labelset import LabelSet
from pipeline.data.splits import complete_splits

ROW = "0 0.5 0.5 0.2 0.2"


def audited(cli, data, **keys):
    out = cli("prepare", data=data, **keys).out
    return load(out / "audit.json"), out


def test_the_staged_copy_is_clean_and_the_original_untouched(cli, tmp_path):
    root = yolo_dataset(tmp_path / "set", count=4, config="names: [fire, smoke]\ndownload: open('ran', 'w')")
    write(root / "labels/train/train0.txt", f"{ROW}\n{ROW}\n0 0.95 0.5 0.2 0.2\n0 0.5 0.5 0 0.2\n1 0 0 1 0 1 0.5")
    write(root / "labels/train/lost.txt", ROW)
    write(root / "images/train/train1.jpg", b"not an image")
    write(root / "images/train/train2.jpg", (root / "images/train/train2.jpg").read_bytes() + b"tail")
    write(root / "labels/train.cache", pickle.dumps({}))
    np.save(root / "images/train/train3.npy", np.zeros(3))
    before = snapshot(root)
    audit, out = audited(cli, root)

    assert snapshot(root) == before and not Path("ran").exists()
    counts = {kind: len(places) for kind, places in audit["findings"].items() if places}
    assert counts == dict.fromkeys(
        ["unreadable_images", "orphan_labels", "clipped_boxes", "degenerate_boxes", "duplicate_boxes"], 1
    )
    assert audit["absent_classes"] == {"val": ["smoke"]}
    staged = np.loadtxt(out / "dataset/labels/train/train0.txt")
    np.testing.assert_allclose(staged, [[0, 0.5, 0.5, 0.2, 0.2], [0, 0.925, 0.5, 0.15, 0.2], [1, 0.5, 0.25, 1, 0.5]])
    assert {path.suffix for path in (out / "dataset").rglob("*.*")} == {".jpg", ".txt"}
    assert (out / "dataset/images/train/train2.jpg").read_bytes().endswith(b"\xff\xd9")
    assert audited(cli, out / "data.yaml")[0]["splits"] == audit["splits"]


def test_datasets_merge_by_class_name(cli, tmp_path):
    first = yolo_dataset(tmp_path / "a", config="names: [fire, smoke]")
    second = yolo_dataset(tmp_path / "b", config="names: [Smoke, Flame, person]")
    write(second / "labels/train/train0.txt", "1 0.5 0.5 0.2 0.2\n2 0.5 0.5 0.2 0.2")
    write_image(tmp_path / "skies" / "a.png")
    # As a shell hands over rename={flame:fire,person:null}.
    out = cli(
        "prepare", "rename=flame:fire", "rename=person:null", data=f"[{first},{second}]", negatives=tmp_path / "skies"
    ).out
    train = load(out / "audit.json")["splits"]["train"]
    assert (train["boxes_per_class"], train["images"], train["fire_free_images"]) == ({"fire": 4, "smoke": 2}, 7, 1)
    assert "no class 'flam'" in cli("prepare", data=second, rename="flam:fire", code=2).error


def test_the_digest_follows_the_content(cli, tmp_path):
    root = yolo_dataset(tmp_path / "a")
    digest = audited(cli, root)[0]["digest"]
    assert audited(cli, shutil.copytree(root, tmp_path / "b"))[0]["digest"] == digest
    write_image(root / "images/val/val0.jpg", texture(1))
    assert audited(cli, root)[0]["digest"] != digest


@pytest.fixture
def leaky(tmp_path):
    root, source = yolo_dataset(tmp_path / "set", count=24), texture(7, 200, 160)
    noise = np.random.default_rng(0).normal(0, 12, source.shape)
    pictures = {
        "train/source.png": source,
        "train/yard_mp4-1_jpg.rf.0123456789abcdef.jpg": texture(1),
        "train/photo_jpg.rf.0123456789abcdef.jpg": texture(2),
        "val/exact.png": source,
        "val/resized.jpg": cv2.resize(source, (90, 90)),
        "val/flipped.jpg": source[:, ::-1],
        "val/turned.jpg": np.rot90(source),
        "val/noisy.jpg": (source + noise).clip(0, 255).astype(np.uint8),
        "val/padded.jpg": np.pad(source, ((20, 20), (0, 0), (0, 0))),
        "val/yard_mp4-90_jpg.rf.fedcba9876543210.jpg": texture(3),
        "val/photo_jpg.rf.fedcba9876543210.jpg": texture(2)[12:, :-15],
        "train/namesake_jpg.rf.0123456789abcdef.jpg": texture(4),
        "test/namesake_jpg.rf.fedcba9876543210.jpg": texture(5),
    }
    for name, pixels in pictures.items():
        write_image(root / "images" / name, np.ascontiguousarray(pixels))
        write((root / "labels" / name).with_suffix(".txt"), ROW)
    return root


def test_planted_leaks_are_found_and_resplitting_ends_them(cli, leaky, page, monkeypatch):
    monkeypatch.setattr(search, "ROWS", 16)
    audit, out = audited(cli, leaky)
    kinds = {leak["file"].split(".")[0].split("_")[0]: leak["kind"] for leak in audit["leaks"]}
    near = dict.fromkeys(["resized", "flipped", "turned", "noisy", "padded"], "near copy")
    assert kinds == near | {"exact": "exact copy", "yard": "same video", "photo": "same source image"}
    page.goto((out / "audit.html").as_uri())
    assert page.locator(".pair img").count() == 16

    first, again, other = (audited(cli, leaky, resplit=True, seed=seed)[0] for seed in (0, 0, 1))
    assert not first["leaks"] and first["digest"] == again["digest"] != other["digest"]
    assert [counts["images"] for counts in first["splits"].values()] == pytest.approx([43, 9, 9], abs=1)


@pytest.mark.parametrize("prepared", [False, True])
def test_evaluation_states_the_score_without_leaks(cli, leaky, tmp_path, prepared):
    rows = [
        {"file": path.name, "boxes": [], "scores": [], "classes": []} for path in (leaky / "images" / "val").iterdir()
    ]
    for row in rows:
        height, width = cv2.imread(str(leaky / "images/val" / row["file"])).shape[:2]
        if not row["file"].startswith("val"):  # it finds only what it was trained on
            row |= {
                "boxes": [[0.4 * width, 0.4 * height, 0.6 * width, 0.6 * height]],
                "scores": [0.9],
                "classes": ["fire"],
            }
    predictions = write(tmp_path / "p.jsonl", "".join(f"{row}\n".replace("'", '"') for row in rows))
    assert len(lines(predictions)) == 32
    data = audited(cli, leaky)[1] / "data.yaml" if prepared else leaky
    result = cli("evaluate", labels=data, predictions=predictions, split="val", report=False)
    document = load(result.out / "metrics.json")
    assert (document["protocols"]["voc"]["map"], document["leaks"]["protocols_without"]["voc"]["map"]) == (0.25, 0)
    assert "8 of 32 images leak" in result.text


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, 4)), min_size=40, max_size=80), st.integers(0, 9))
def test_a_split_keeps_groups_whole_and_classes_in_proportion(scenes, seed):
    classes, groups = (
        np.repeat(column, [size for _, size in scenes]) for column in ([kind for kind, _ in scenes], range(len(scenes)))
    )
    count = len(groups)
    boxes = Boxes([[0, 0, 5, 5]] * count, classes, images=range(count))
    labels = LabelSet(list(map(str, range(count))), [None] * count, np.full((count, 2), 10), ["a", "b"], boxes)
    splits = complete_splits(labels, np.full(count, ""), groups, np.random.default_rng(seed).random(count)[groups])
    assert all(len(set(splits[groups == group])) == 1 for group in set(groups))
    for kind in (0, 1):
        assert (splits[classes == kind] == "train").sum() == pytest.approx(0.7 * (classes == kind).sum(), abs=6)


@pytest.mark.parametrize(
    ("splits", "expected"), [(("all",), ["train", "val", "test"]), (("train", "test"), ["train", "val", "test"])]
)
def test_missing_splits_are_made(cli, tmp_path, splits, expected):
    audit, _ = audited(cli, yolo_dataset(tmp_path / "set", splits=splits, count=20))
    assert list(audit["splits"]) == expected and not audit["published_splits"]
    assert audit["splits"]["test"]["images"] == (20 if "test" in splits else 3)


@needs_shared
def test_real_datasets(cli):
    audit, _ = audited(cli, SHARED / "data/fire-8/data.yaml")
    assert [counts["images"] for counts in audit["splits"].values()] == [877, 47, 55]
    assert audit["splits"]["val"]["leaked_images"] == 47 and audit["splits"]["test"]["leaked_images"] > 45
    assert audit["whole_frame_classes"] == ["default"]
    assert len(audited(cli, SHARED / "data/hot-fire")[0]["leaks"]) < 10
