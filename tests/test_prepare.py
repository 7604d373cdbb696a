import glob
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import SHARED, load, needs_shared, snapshot, texture, write, write_image, yolo_dataset
from PIL import Image

import pipeline
from pipeline.boxes import Boxes
from pipeline.data.audit.findings import read_audit
from pipeline.data.dataset import load_dataset
from pipeline.data.formats.yolo_text import encode_rows
from pipeline.data.images import frame_name, video_of
from pipeline.errors import InputError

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
    assert not any(
        leak["file"].startswith("img_116_") and leak["kind"] == "same source image" for leak in audit["leaks"]
    )
    # Five copies, and twelve frames of one lookout camera.
    assert len(audited(cli, SHARED / "data/hot-fire")[0]["leaks"]) == 17


def staged_files(audit, split):
    return set(audit["groups"].get(split, ()))


def test_images_that_ultralytics_would_misread_are_staged_as_plain_copies(cli, tmp_path):
    root, pixels = yolo_dataset(tmp_path / "set"), texture(5)
    Image.fromarray(pixels[..., ::-1]).save(root / "images/train/train0.jpg", "GIF")
    (root / "images/train/train1.jpg").rename(root / "images/train/train1.jfif")
    (root / "images/train/train2.jpg").unlink()
    write_image(root / "images/train/train2.png", texture(6).astype(np.uint16) * 16)
    before = snapshot(root)
    audit, out = audited(cli, root)
    assert staged_files(audit, "train") == {"train0.png", "train1.jpg", "train2.png"} and snapshot(root) == before
    for name, expected in (("train0.png", pixels), ("train2.png", texture(6))):
        assert np.abs(cv2.imread(str(out / "dataset/images/train" / name)) - expected.astype(int)).mean() < 12
    assert len(list((out / "dataset/labels/train").iterdir())) == audit["splits"]["train"]["boxes"] == 3


def test_an_image_that_loses_every_box_does_not_become_fire_free(cli, tmp_path):
    root = yolo_dataset(tmp_path / "set")
    write(root / "labels/train/train0.txt", "0 0.5 0.5 0 0.2")
    audit, _ = audited(cli, root)
    assert (audit["splits"]["train"]["images"], audit["splits"]["train"]["fire_free_images"]) == (2, 0)


def test_negatives_are_a_list_and_some_are_held_out_with_their_relatives(cli, tmp_path):
    root = yolo_dataset(tmp_path / "set", splits=("train", "val", "test"))
    for scene in range(10):
        write_image(tmp_path / "skies" / f"{scene}.jpg", texture(scene))
        write_image(tmp_path / ".more" / f"{scene}.png", texture(scene)[:, ::-1])
    write(tmp_path / "skies/cut.jpg", (tmp_path / "skies/0.jpg").read_bytes()[:900])
    tested = write_image(tmp_path / "tested.png", cv2.imread(str(root / "images/test/test0.jpg")))
    shutil.copy(root / "images/train/train0.jpg", tmp_path / ".more/burning.jpg")
    result = cli("prepare", data=root, negatives=f"[{tmp_path / 'skies'},{tmp_path / '.more'},{tested}]")
    audit = load(result.out / "audit.json")
    assert [counts["negatives"] for counts in audit["splits"].values()] == [16, 4, 0]
    assert not audit["leaks"] and audit["published_splits"]
    assert len(glob.glob(f"{result.out}/dataset/images/**/*.??g", recursive=True)) == 29  # as Ultralytics lists them
    assert "cut.jpg" in result.text and "burning.jpg" in result.text
    assert audit["findings"]["tested_negatives"] == [str(tested)]
    assert "test has no fire-free image" in result.text and "val has no fire-free" not in result.text


def test_frames_of_a_negative_video_stay_in_one_split(cli, tmp_path):
    for clip in range(3):
        video = cv2.VideoWriter(str(tmp_path / f"{clip}.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 1, (100, 80))
        for frame in range(4):
            video.write(texture([clip, frame]))
        video.release()
    audit, _ = audited(cli, yolo_dataset(tmp_path / "set"), negatives=tmp_path / "*.avi")
    assert [counts["negatives"] for counts in audit["splits"].values()] == [8, 4]
    assert len({video_of(name) for name in staged_files(audit, "val")} - {None}) == 1


@pytest.mark.parametrize("row", [ROW, ""])
def test_the_frames_of_one_camera_can_be_audited_but_not_trained_on_alone(cli, tmp_path, row):
    for frame in range(12):
        name = frame_name("yard", "0badcafe", frame)
        write_image(tmp_path / "set/images" / name)
        write((tmp_path / "set/labels" / name).with_suffix(".txt"), row)
    write(tmp_path / "set/classes.txt", "fire")
    result = cli("prepare", data=tmp_path / "set")
    assert list(load(result.out / "audit.json")["splits"]) == ["train"] and "can't be trained on" in result.text
    with pytest.raises(InputError, match=r"data=\[a,b\]"):
        load_dataset([str(tmp_path / "set")]).require_trainable()
    merged = load_dataset([str(yolo_dataset(tmp_path / "other")), str(tmp_path / "set")])
    assert merged.obstacle() is None and len(merged.rows("train")) == 15


def test_the_console_lists_the_classes_and_notes_numbered_ones(cli, tmp_path):
    assert "Classes, with their boxes: fire (6), smoke (0)." in cli("prepare", data=yolo_dataset(tmp_path / "a")).text
    assert "have only numbers" in cli("prepare", data=yolo_dataset(tmp_path / "b", config=None)).text


def test_python_gets_the_audit(tmp_path):
    result = pipeline.prepare(data=yolo_dataset(tmp_path / "set"), out=tmp_path / "out")
    assert result.audit == read_audit(result.out) and result.audit.splits["val"].boxes == 3 and result.data.is_file()


def test_large_training_images_are_cut_into_tiles(cli, tmp_path):
    root, fires = yolo_dataset(tmp_path / "set"), np.array([[20, 30, 44, 50], [300, 200, 330, 240]])
    for split in ("train", "val"):
        large = cv2.resize(texture(len(split)) // 2, (640, 480))
        for left, top, right, bottom in fires:
            large[top:bottom, left:right] = 255
        write_image(root / "images" / split / "wide.png", large)
        write(root / "labels" / split / "wide.txt", encode_rows(Boxes(fires, [0, 0]), 640, 480, scored=False))
    audit, out = audited(cli, root, tile_size=128)
    tiles = sorted(out.glob("dataset/images/*/*.tile-*"))
    assert {path.parent.name for path in tiles} == {"train"} and len(tiles) == audit["splits"]["train"]["tiles"]
    assert audit["splits"]["train"]["images"] == 4 and (out / "dataset/images/train/wide.png").exists()
    labelled = 0
    for path in tiles:
        white, marked = cv2.imread(str(path)).min(axis=2) > 200, np.zeros((128, 128), bool)
        for row in (out / "dataset/labels/train" / path.name).with_suffix(".txt").read_text().splitlines():
            x, y, width, height = np.array(row.split()[1:], float) * 128
            marked[round(y - height / 2) : round(y + height / 2), round(x - width / 2) : round(x + width / 2)] = True
        assert (white == marked).all()
        labelled += marked.any()
    assert 2 <= labelled == len(tiles) / 2
    assert "large enough" in cli("prepare", data=root, tile_size=640).text


@pytest.mark.slow
def test_the_page_names_its_dataset_and_says_when_a_list_is_cut(cli, tmp_path, page):
    root = yolo_dataset(tmp_path / "<b>barn", count=25)
    for index in range(25):
        write(root / f"labels/train/train{index}.txt", f"{ROW}\n{ROW}")
        shutil.copy(root / f"images/train/train{index}.jpg", root / f"images/val/val{index}.jpg")
    page.goto((audited(cli, root / "data.yaml")[1] / "audit.html").as_uri())
    text = page.inner_text("body")
    assert page.inner_text("h1") == "Dataset audit: <b>barn" and page.locator(".pair img").count() == 24
    assert "These are 12 of 25" in text and "16 of the 25 train images" in text and "and 5 more" in text
