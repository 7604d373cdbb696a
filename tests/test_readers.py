import io
import re
import zipfile

import numpy as np
import pytest
from helpers import texture, write, write_image, yolo_dataset
from PIL import Image

from pipeline.data import archives, images
from pipeline.data.formats import yolo
from pipeline.data.formats.base import Hints
from pipeline.data.labelset import merge_findings
from pipeline.data.opening import Data
from pipeline.errors import InputError

NAMES, BOX = ["fire", "smoke"], [40, 32, 60, 48]


def read(path):
    return Data.open(path).read_all()


def read_rows(path):
    boxes = yolo.read([path], Hints(lambda folder: tuple(NAMES))).boxes
    return np.column_stack([boxes.classes, boxes.xyxy])


def findings(path):
    """The names of the files that each kind of finding is about."""
    merged = merge_findings(labels.findings for labels in read(path).values())
    return {kind: sorted(re.split(r"[/\\]|: ", place)[-1] for place in places) for kind, places in merged.items()}


def assert_clean(path, splits=("train", "val"), count=3):
    found = read(path)
    assert tuple(found) == splits
    for labels in found.values():
        assert labels.names[0] == "fire" and labels.boxes.classes.tolist() == [0] * count
        np.testing.assert_allclose(labels.boxes.xyxy, [BOX] * count)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1 0.5 0.5 0.2 0.2\r\n\r\n",
        "\n  1\t0.5\t0.5\t0.2\t0.2  \n\n",
        "1.0 .5 5e-1 0.2 0.2",
        "class x y w h\n1 0.5 0.5 0.2 0.2",
        "# checked\n1 0.5 0.5 0.2 0.2 # left plume",
        "1,0.5,0.5,0.2,0.2\r,,,,\r",
        "1, 0.5, 0.5, 0.2, 0.2",
        "1;0,5;0,5;0,2;0,2",
        '"1"\t"0,5"\t"0,5"\t"0,2"\t"0,2"',
        "Smoke 0.5 0.5 0.2 0.2",
        "1 0.4 0.4 0.6 0.45 0.5 0.6",
    ],
)
def test_label_text_as_people_save_it(tmp_path, text):
    np.testing.assert_allclose(read_rows(write(tmp_path / "a.txt", text)), [[1, 0.4, 0.4, 0.6, 0.6]])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"0 120 80 30 40", "pixels"),
        (b"2 0.5 0.5 0.2 0.2", "unknown class 2"),
        (b"-1 0.5 0.5 0.2 0.2", "unknown class"),
        (b"0.5 0.5 0.5 0.2 0.2", "unknown class"),
        (b"0 0.5 nan 0.2 0.2", "NaN"),
        (b"0 0.5 0.5 0.2", "4 values"),
        (b"0 0.5 0.5 0.2 0.2 0.9", "predictions"),
        (b"0 0.5 0.5 0.2 0.2 0.9 7", "predictions"),
        (b"0 0.5 0.5 0.2 \xe9", "UTF-8"),
        (b"fire 0 0 0 10 10 50 50 0 0 0 0 0 0 0", "KITTI"),
        (b"10 10 50 10 50 50 10 50 fire 0", "DOTA"),
    ],
)
def test_bad_label_lines_name_file_and_line(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"a.txt, line 2: .*{cause}"):
        read_rows(write(tmp_path / "a.txt", b"0 0.5 0.5 0.2 0.2\n" + line))


@pytest.mark.parametrize(
    ("extra", "config"),
    [
        ("17", ""),  # a track id
        ("0.5 0.45 2 0.55 0.5 1", ""),  # two keypoints, as many values as a pentagon has
        ("0.5 0.45 0.55 0.5", "kpt_shape: [2, 2]"),
    ],
)
def test_columns_after_a_box_are_not_a_polygon(tmp_path, extra, config):
    root = yolo_dataset(tmp_path, config=f"names: [fire]\n{config}")
    for path in root.rglob("*.txt"):
        write(path, f"0 0.5 0.5 0.2 0.2 {extra}")
    assert_clean(root)
    assert len(findings(root)["extra_columns"]) == 6


def test_two_more_columns_on_every_row_are_not_triangles(tmp_path):
    with pytest.raises(InputError, match="two more columns"):
        read_rows(write(tmp_path / "a.txt", "0 0.5 0.5 0.2 0.2 0.3 0.7\n" * 20))


@pytest.mark.parametrize(
    ("layout", "val", "config"),
    [
        ("images/{split}", "val", "train: images/train\nval: images/val\nnames: [fire]"),
        (
            "{split}/images",
            "valid",
            "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [fire]",
        ),
        ("{split}/images", "valid", "train: set-8/train/images\nval: set-8/val/images\nnc: 1\nnames:\n- fire"),
        (
            "data/{split}/images",
            "val",
            "path: /kaggle/working/D\ntrain: data/train/images\nval: data/val/images\nnames: {0: fire}",
        ),
        ("{split}/images", "val", "train: C:\\Users\\x\\train\\images\nval: /content/x/val/images/\nnames: [fire]"),
        ("{split}/images", "valid", "\ufeffTrain:\ttrain\r\nValid: Valid\r\ntest:\r\nNames:\r\n\t0: fire\r\n"),
        ("inner/{split}/images", "val", "train: [train/images]\nval: val/images\nnames: [fire]"),
        ("{split}", "val", "names: [fire]"),
    ],
)
def test_data_yaml_as_tools_write_it(tmp_path, layout, val, config):
    yolo_dataset(tmp_path, "{split}/images", count=1, config=None)  # another dataset, where `../train` points
    root = yolo_dataset(tmp_path / "set", layout, ("train", val), config=config)
    assert_clean(root / "data.yaml")
    assert_clean(root)


def test_list_files_and_classes_txt(tmp_path):
    root = yolo_dataset(tmp_path, config="train: train.txt\nval: val.txt\n")
    write(root / "classes.txt", "\ufefffire\r\n\r\nsmoke\r\n")
    write(root / "train.txt", "".join(f"./images/train/train{index}.jpg\r\n" for index in range(3)))
    write(root / "val.txt", "".join(f"/home/gone/images/val/val{index}.jpg\n\n" for index in range(3)))
    assert_clean(root)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("train: images/train\nval: elsewhere/vla\nnames: [fire]", "`val: elsewhere/vla` isn't there"),
        ("train: images/train\nnc: 2\nnames: [fire]", "`nc`"),
        ("train: images/train\nnames: {1: fire}", "no gaps"),
        ("train: images/train\nnames: [fire\nval: x", "line 3"),
    ],
)
def test_bad_data_yaml(tmp_path, config, cause):
    with pytest.raises(InputError, match=cause):
        read(yolo_dataset(tmp_path, config=config))


def test_names_cases_and_clutter(tmp_path):
    write(tmp_path / "classes.txt", "fire")
    for image, label in (("A.JPG", "A.TXT"), ("火 é.png", "火 e\u0301.txt"), ("sub/b.c.jpeg", "sub/b.c.txt")):
        write_image(tmp_path / "Images" / image)
        write(tmp_path / "Labels" / label, "0 0.5 0.5 0.2 0.2")
    for name in ("__MACOSX/Images/A.JPG", "Images/._A.JPG", "Images/.DS_Store", "Labels/._A.txt"):
        write(tmp_path / name, b"\0\xff")
    assert_clean(tmp_path, ("",))


@pytest.mark.parametrize("layout", ["images/{split}", "{split}"])
def test_images_named_like_the_other_text_files_keep_their_labels(tmp_path, layout):
    root = yolo_dataset(tmp_path, layout, count=0)
    for split in ("train", "val"):
        images, labels = (root / folder.format(split=split) for folder in (layout, layout.replace("images", "labels")))
        for stem in ("test", "train", "license_plate", "README-1"):
            write_image(images / f"{stem}.jpg")
            write(labels / f"{stem}.txt", "0\t0.5 .5 2e-1 0.2")
        write(labels / "README.roboflow.txt", "Exported on May 5, 2024. It has 4 images of 100x80.")
        write(labels / "val.txt", "1.jpg\n2.jpg\n3.jpg\n4.jpg\n5.jpg")
    assert_clean(root, count=4)
    assert list(findings(root)) == ["list_gaps"]


def coco_document(files, size=(100, 80), bbox=(40, 32, 20, 16)):
    return {
        "categories": [
            {"id": 0, "name": "fire", "supercategory": "none"},
            {"id": 1, "name": "fire", "supercategory": "fire"},
        ],
        "images": [{"id": at, "file_name": name, "width": size[0], "height": size[1]} for at, name in enumerate(files)],
        "annotations": [{"id": at, "image_id": at, "category_id": 1, "bbox": bbox} for at in range(len(files))],
    }


def voc_document(name, box=BOX, label="fire", difficult=0):
    corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box))
    item = f"<object><name> {label} </name><difficult>{difficult}</difficult><bndbox>{corners}</bndbox></object>"
    return (
        f"<annotation><filename>{name}</filename><size><width>100</width><height>80</height></size>{item}</annotation>"
    )


@pytest.mark.parametrize(
    ("labels", "folder"), [("{0}/_annotations.coco.json", "{0}"), ("annotations/instances_{0}2017.json", "{0}2017")]
)
def test_coco_datasets(tmp_path, labels, folder):
    for split in ("train", "valid"):
        files = [write_image(tmp_path / folder.format(split) / f"{index}.jpg").name for index in range(3)]
        write(tmp_path / labels.format(split), coco_document(files))
    assert_clean(tmp_path)
    assert read(tmp_path)["val"].names == ["fire"] and "valid" in str(read(tmp_path)["val"].paths[0])


def test_voc_dataset_in_a_zip(tmp_path):
    root = tmp_path / "VOC"
    for index in range(6):
        write_image(root / "JPEGImages" / f"é{index}.JPG")
        write(root / "Annotations" / f"é{index}.xml", "\ufeff" + voc_document("renamed since.png"))
    write(root / "ImageSets/Main/train.txt", "é0\r\né1\r\né2\r\n")
    write(root / "ImageSets/Main/val.txt", "é3\né4\né5")
    with zipfile.ZipFile(tmp_path / "set.ZIP", "w") as archive:
        for path in root.rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
        archive.writestr("__MACOSX/VOC/Annotations/._é0.xml", b"\0")
    assert_clean(tmp_path / "set.ZIP")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_on_stored_pixels_turn_with_exif(tmp_path, orientation):
    pixels, exif = np.zeros((80, 100, 3), np.uint8), Image.Exif()
    pixels[10:30, 20:50], exif[0x0112] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif, quality=100)
    write(tmp_path / "labels.json", coco_document(["a.jpg"], bbox=(20, 10, 30, 20)))
    labels = read(tmp_path)[""]
    rows, columns = np.nonzero(images.read_image(labels.paths[0])[..., 0] > 128)
    assert labels.sizes.tolist() == [[80, 100]]
    np.testing.assert_allclose(labels.boxes.xyxy, [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_is_unreadable_but_an_odd_ending_is_not(tmp_path, progressive):
    Image.fromarray(texture(0, 320, 240)).save(buffer := io.BytesIO(), "JPEG", progressive=progressive)
    whole = buffer.getvalue()
    expected = images.read_image(write(tmp_path / "a.jpg", whole))
    # Only the end marker tells that a progressive JPEG has all its scans.
    for content in (whole + b"trailer", whole if progressive else whole[:-2]):
        assert np.array_equal(images.read_image(write(tmp_path / "a.jpg", content)), expected)
    with pytest.raises(images.UnreadableImage):
        images.read_image(write(tmp_path / "a.jpg", whole[: len(whole) * 2 // 3]))


@pytest.mark.parametrize("entry", ["../escaped.txt", "/escaped.txt", "a\\..\\..\\escaped.txt", "C:escaped.txt"])
def test_zip_entries_cannot_leave_their_folder(tmp_path, entry):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(entry, "x")
    with pytest.raises(InputError, match="outside its folder"):
        read(tmp_path / "a.zip")


def test_xml_entities_are_not_expanded(tmp_path):
    write(tmp_path / "a.xml", '<!DOCTYPE a [<!ENTITY x "fire">]>' + voc_document("a.jpg", label="&x;"))
    with pytest.raises(InputError, match="entities"):
        read(tmp_path)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="10,000 boxes"):
        read_rows(write(tmp_path / "a.txt", "0 0.5 0.5 0.2 0.2\n" * 10_001))
    Image.new("1", (20_000, 13_000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="over the limit"):
        images.read_image(tmp_path / "huge.png")
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros.txt", bytes(2000))
    with pytest.raises(InputError, match="over its limit"):
        read(tmp_path / "a.zip")
