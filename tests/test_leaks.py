"""Related images: in a dataset's audit, and among those that a model has seen."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from helpers import SHARED, lines, load, needs_shared, texture, write, write_image, yolo_dataset
from scripted import write_model

from pipeline.data.audit import fingerprints, search
from pipeline.data.audit.looks import STEPS, oriented, unit
from pipeline.data.audit.seen import SeenImages
from pipeline.errors import InputError

ROW = "0 0.5 0.5 0.2 0.2"


def audited(cli, data, **keys):
    out = cli("prepare", data=data, **keys).out
    return load(out / "audit.json"), out


def evaluated(cli, **keys):
    result = cli("evaluate", report=False, **keys)
    return load(result.out / "metrics.json")["leaks"], result.text


def camera_frame(moment):
    """A still scene, whose right part changes."""
    frame = texture(11, 200, 160)
    frame[:, 132:] = texture([12, moment], 200, 160)[:, 132:]
    return frame


@pytest.fixture
def leaky(tmp_path):
    root, source = yolo_dataset(tmp_path / "set", count=24), texture(7, 200, 160)
    noise = np.random.default_rng(0).normal(0, 12, source.shape)
    pictures = {
        "train/source.png": source,
        "train/yard_mp4-1_jpg.rf.0123456789abcdef.jpg": texture(1),
        "train/photo_jpg.rf.0123456789abcdef.jpg": texture(2),
        "train/gate.jpg": camera_frame(0),
        "val/later.jpg": camera_frame(1),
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


def test_planted_leaks_are_found_and_resplitting_ends_them(cli, leaky, monkeypatch):
    monkeypatch.setattr(search, "ROWS", 16)
    audit, _ = audited(cli, leaky)
    kinds = {leak["file"].split(".")[0].split("_")[0]: leak["kind"] for leak in audit["leaks"]}
    near = dict.fromkeys(["resized", "flipped", "turned", "noisy", "padded"], "near copy")
    assert kinds == near | {
        "exact": "exact copy",
        "yard": "same video",
        "photo": "same source image",
        "later": "same view",
    }

    first, again, other = (audited(cli, leaky, resplit=True, seed=seed)[0] for seed in (0, 0, 1))
    assert not first["leaks"] and first["digest"] == again["digest"] != other["digest"]
    assert [counts["images"] for counts in first["splits"].values()] == pytest.approx([44, 9, 9], abs=2)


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
    predictions = write(tmp_path / "p.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert len(lines(predictions)) == 33
    data = audited(cli, leaky)[1] / "data.yaml" if prepared else leaky
    result = cli("evaluate", labels=data, predictions=predictions, split="val", report=False)
    document = load(result.out / "metrics.json")
    assert (document["protocols"]["voc"]["map"], document["leaks"]["protocols_without"]["voc"]["map"]) == (
        pytest.approx(9 / 33),
        0,
    )
    assert "9 of 33" in result.text


def trained_on(out, **more):
    """A model that has seen what training on this prepared folder would show it."""
    seen = SeenImages.of_training(out, sorted((out / "dataset/images/train").iterdir()))
    return write_model(out / "export", **(more or {"seen": seen}))


def test_prepare_and_evaluate_count_the_same_leaks(cli, leaky, tmp_path):
    # This one is related to train only through a val image, by the name of their video.
    write_image(leaky / "images/val/barn_frame_1.jpg", texture(7))
    write_image(leaky / "images/test/barn_frame_2.jpg", texture(8))
    audit, out = audited(cli, leaky)
    model, predictions = trained_on(out), write(tmp_path / "p.json", "[]")
    for split, count in (("val", 10), ("test", 1)):
        assert audit["splits"][split]["leaked_images"] == count
        for data in (leaky, out / "data.yaml"):
            assert evaluated(cli, model=model, data=data, split=split)[0]["leaked_images"] == count
            assert evaluated(cli, labels=data, predictions=predictions, split=split)[0]["leaked_images"] == count


def resaved(root, source):
    """A dataset whose val images are those of `source` at another size and quality, under other names."""
    yolo_dataset(root, splits=("train",))
    for index, path in enumerate(source.iterdir()):
        write_image(root / f"images/val/{index}.jpg", cv2.resize(cv2.imread(str(path)), (150, 130)))
        write(root / f"labels/val/{index}.txt", ROW)
    return root


def test_a_leak_is_a_fact_about_the_model(cli, leaky, tmp_path):
    own = yolo_dataset(tmp_path / "own", count=5)
    model = trained_on(audited(cli, own)[1])
    leaks, text = evaluated(cli, model=model, data=resaved(tmp_path / "again", own / "images/train"))
    assert leaks["leaked_images"] == 5
    leaks, text = evaluated(cli, model=model, data=leaky, split="val")
    assert leaks["leaked_images"] == 0 and "fingerprints of the 5 images" in text
    leaks, text = evaluated(cli, model=write_model(tmp_path / "foreign"), data=leaky, split="val")
    assert leaks["leaked_images"] == 9 and "no record of its training images" in text


def test_an_earlier_model_is_checked_as_far_as_its_folder_allows(cli, tmp_path):
    own = yolo_dataset(tmp_path / "own", count=5)
    out, data = audited(cli, own)[1], resaved(tmp_path / "again", own / "images/train")
    model = trained_on(out, trained_on=SeenImages.of_paths(list((own / "images/train").iterdir())).digests_text())
    assert evaluated(cli, model=model, data=data)[0]["leaked_images"] == 5
    moved = shutil.copytree(model, tmp_path / "far/away/model")
    leaks, text = evaluated(cli, model=moved, data=data)
    assert leaks["leaked_images"] == 0 and "only digests" in text
    assert evaluated(cli, model=moved, data=own, split="train")[0]["leaked_images"] == 5


def test_seen_images_add_up_and_survive_storing(tmp_path):
    paths = [write_image(tmp_path / f"{index}.jpg", texture(index, 400, 320)) for index in range(4)]
    old = SeenImages.from_digests(SeenImages.of_paths(paths[:2]).digests_text())
    seen = SeenImages.from_bytes(
        (old | SeenImages.of_paths(paths[1:3]) | SeenImages.of_paths(paths[2:3])).to_bytes(), "m"
    )
    copies = [write_image(path.with_suffix(".png"), cv2.imread(str(path))[::-1]) for path in paths]
    assert len(seen) == 3 and seen.has_seen(paths).tolist() == [True, True, True, False]
    assert seen.has_seen(copies).tolist() == [False, True, True, False]
    assert not SeenImages().has_seen(paths).any() and not len(seen.has_seen([]))
    for damaged in (b"", seen.to_bytes()[:-40], seen.to_bytes()[:600] + bytes(300) + seen.to_bytes()[900:]):
        with pytest.raises(InputError, match="m is damaged"):
            SeenImages.from_bytes(damaged, "m")


def test_a_frame_is_recognised_in_its_saved_copy(tmp_path):
    seen, saved = SeenImages.of_frames([texture(0, 1280, 720)]), [tmp_path / "0.jpg", tmp_path / "1.jpg"]
    for seed, path in enumerate(saved):
        write_image(path, texture(seed, 1280, 720))
    assert seen.has_seen(saved).tolist() == [True, False] and not seen.digests_text()


def test_unrelated_photos_with_one_name_are_not_one_source(tmp_path):
    seen = SeenImages.of_paths(
        [write_image(tmp_path / f"img_{n}_jpg.rf.{'a' * 32}.jpg", texture(n)) for n in range(60)]
    )
    namesakes = [write_image(tmp_path / f"img_{n}_jpg.rf.{'b' * 32}.jpg", texture(n + 60)) for n in range(60)]
    crops = [write_image(tmp_path / f"img_{n}_jpg.rf.{'c' * 32}.jpg", texture(n)[12:, 15:]) for n in range(60)]
    assert not seen.has_seen(namesakes).any() and seen.has_seen(crops).mean() > 0.9


@pytest.mark.parametrize("all_pairs", [10**9, 0])
def test_the_search_finds_planted_pairs_and_a_fixed_camera(monkeypatch, all_pairs):
    monkeypatch.setattr(search, "ALL_PAIRS_UP_TO", all_pairs)
    monkeypatch.setattr(search, "COLUMNS", 100)
    random = np.random.default_rng(0)
    looks = unit(random.standard_normal((700, 16, 16)))
    looks[200:400] = oriented(unit(0.9 * looks[:200] + 0.4 * looks[200:400]), np.arange(200) % 8)
    looks[500:] = unit(looks[500] + 0.5 * looks[500:])
    colours = random.integers(256, size=(700, 6, 6, 3), dtype=np.uint8)
    groups = search.merged_by_looks(np.arange(700), np.round(looks * STEPS).astype(np.int8), colours)
    assert (groups[:200] == groups[200:400]).all() and len(set(groups[500:])) == 1 and len(set(groups)) == 301


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def with_statement(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as cache, cache:
            cache.execute(statement)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database" * 100),
        cut_short,
        with_statement("update images set record = zeroblob(length(record))"),
        with_statement("update images set record = 'short'"),
        with_statement("alter table images drop column record"),
    ],
)
def test_a_damaged_fingerprint_cache_is_rebuilt(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("FIRESIGHT_CACHE", str(tmp_path / "cache"))
    paths = [write_image(tmp_path / f"{index}.jpg") for index in range(30)]
    looks = fingerprints.fingerprint(paths).looks
    damage(tmp_path / "cache/audit" / fingerprints.CACHE_NAME)
    assert (fingerprints.fingerprint(paths).looks == looks).all()
    monkeypatch.setattr(fingerprints, "read_bytes", None)  # now only the cache can answer
    assert (fingerprints.fingerprint(paths).looks == looks).all() and looks.any()


@needs_shared
def test_real_frames_of_a_fixed_camera_leak(cli):
    assert audited(cli, SHARED / "faults/fixed-camera/d")[0]["leak_kinds"] == {"same view": 2}
