"""Where a dataset's files are, which split each image is in, and what became of every file."""

import io
import json
import os
from pathlib import Path

import pytest
from helpers import texture, write, write_image, yolo_dataset
from PIL import Image
from test_readers import assert_clean, coco_document, findings, read, voc_document

from pipeline.data.opening import Data
from pipeline.errors import InputError

ROW = "0 0.5 0.5 0.2 0.2"
PICTURE = io.BytesIO()
Image.fromarray(texture(0)).save(PICTURE, "JPEG")


def make(root, *names):
    """Images and one-box label files, by their suffix."""
    for name in names:
        suffix = Path(name).suffix.lower()
        content = {".jpg": PICTURE.getvalue(), ".png": PICTURE.getvalue(), ".xml": voc_document("")}.get(suffix, ROW)
        write(root / name, content)
    return root


def stems(path):
    return {split: sorted(one.stem for one in labels.paths) for split, labels in read(path).items()}


def box_count(path):
    return sum(len(labels.boxes) for labels in read(path).values())


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/train/Night/a.jpg", "labels/train/night/a.txt"),
        ("images/valid/a.jpg", "labels/Val/a.txt"),
        ("train/video1/a.jpg", "train/video1/labels/a.txt"),
        ("train_images/a.jpg", "train_labels/a.txt"),
        ("images/train/a.jpg", "annotations/train/a.txt"),
        ("images/train/night/a.jpg", "labels/a.txt"),
        ("pics/a.jpg", "gt/a.txt"),
        ("images/train/a.jpg", "images/train/a.txt"),
        ("images/train/a.jpg", "labels/train/a.jpg.txt"),
        ("images/train/a.jpg", "labels/train/a.txt.txt"),
        ("images/train/a.jpg", "labels/train/A .TXT"),
        ("images/train/a b.jpg", "labels/train/0a1b2c3d-a_b.txt"),
        ("images/train/a b.jpg", "labels/train/0a1b2c3d__a%20b.txt"),
    ],
)
def test_a_label_file_finds_its_image(tmp_path, image, label):
    make(tmp_path, "images/train/z.jpg", "labels/train/z.txt", image, label)
    is_distant = label in ("labels/a.txt", "gt/a.txt")
    assert box_count(tmp_path) == 2 and findings(tmp_path) == ({"distant_labels": ["a.jpg"]} if is_distant else {})


def test_a_fire_free_folder_takes_no_label_from_elsewhere(tmp_path):
    labels = read(make(tmp_path, "fire/1.jpg", "no_fire/1.jpg", "labels/1.txt"))[""]
    assert (labels.files, labels.boxes.images.tolist()) == (["fire/1.jpg", "no_fire/1.jpg"], [0])


@pytest.mark.parametrize(
    ("stray", "content"),
    [
        ("labels/val/img_007.txt", ROW),
        ("labels/img_007.txt", ROW),
        ("labels/train/img_7.txt", ROW),
        ("labels/train/label_007.txt", ROW),
        ("labels/train/img_007.text", ROW),
        ("labels/train/img_007.txt.bak", ROW),
        ("labels/train/img_007.xml", voc_document("")),
        ("labels/train/img_007.json", {"objects": [{"bbox": [1, 2, 3, 4]}]}),
        ("more.json", coco_document(["img_007.jpg"])),
    ],
)
@pytest.mark.parametrize("config", [None, "train: images/train\nval: images/val\nnames: [fire]"])
def test_a_stray_label_file_never_leaves_its_image_fire_free(tmp_path, stray, content, config):
    root = make(yolo_dataset(tmp_path, count=2, config=config), "images/train/img_007.jpg")
    write(root / stray, content)
    with pytest.raises(InputError, match=f"{Path(stray).name} .*img_007.jpg"):
        Data.open(root / "data.yaml" if config else root, with_images=False).read("train")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("runs/detect/predict/labels/sky.txt", ROW),
        ("mine/sky.txt", f"{ROW} 0.9"),
        ("images/train/sky.json", {"camera": "yard"}),
    ],
)
def test_other_files_of_its_name_leave_an_image_fire_free(tmp_path, name, content):
    root = make(yolo_dataset(tmp_path, count=1), "images/train/sky.jpg")
    write(root / name, content)
    found = findings(root)
    assert box_count(root) == 2 and found.pop("unlabelled_images") == ["sky.jpg"]
    assert list(found.values()) == [[Path(name).name]]


def test_labels_that_were_renamed_apart_from_their_images(tmp_path):
    root = make(yolo_dataset(tmp_path, count=1), "images/train/yard/dusk.jpg", "labels/train/yard/frame1.txt")
    with pytest.raises(InputError, match=r"frame1\.txt has no image"):
        read(root)


def test_a_broken_link_to_a_label_file_is_not_a_missing_label(tmp_path):
    root = make(yolo_dataset(tmp_path, count=1), "images/train/a.jpg")
    (root / "labels/train/a.txt").symlink_to(tmp_path / "gone.txt")
    with pytest.raises(OSError, match=r"a\.txt"):
        read(root)


def test_an_empty_label_file_does_not_hide_a_full_one(tmp_path):
    root = make(yolo_dataset(tmp_path, count=1), "images/train/train0.txt")
    write(root / "labels/train/train0.txt", "")
    with pytest.raises(InputError, match="seems to hold the boxes"):
        read(root)


def test_a_label_file_is_matched_by_the_name_inside_it_as_a_last_resort(tmp_path):
    make(tmp_path, "a.jpg", "a.xml", "yard.jpg")
    write(tmp_path / "0001.xml", voc_document("C:\\photos\\yard.jpg"))
    assert box_count(tmp_path) == 2


def test_every_file_is_used_clutter_or_named(tmp_path):
    root = yolo_dataset(tmp_path, config="train: images/train\nval: images/val\nnames: [fire]")
    make(root, "README.md", "labels/train.cache", "images/train/Thumbs.db", "labels/train/lost.txt", "extra/x.jpg")
    make(root, "images/train/sky.jpg", "images/train/fire/unboxed.jpg", "voc/train0.xml")
    write(root / "images/train/clip.mp4", b"\0\0\0 ftyp")
    write(root / "labels/notes.txt", "Labelled in May.")
    for path in (root, root / "data.yaml"):
        assert findings(path) == {
            "orphan_labels": ["lost.txt"],
            "unlabelled_images": ["sky.jpg"],
            "unlisted_images": ["unboxed.jpg", "x.jpg"],
            "unused_labels": ["train0.xml"],
            "unused_files": ["clip.mp4", "notes.txt"],
        }


def test_scoring_one_split_names_what_it_leaves_out(tmp_path):
    root = make(yolo_dataset(tmp_path), "images/val/fire/unboxed.jpg", "images/train/fire/other.jpg")
    assert Data.open(root).read("val").findings == {"unlisted_images": [str(root / "images/val/fire/unboxed.jpg")]}


def test_a_damaged_label_file_without_images_is_refused(tmp_path):
    write(make(tmp_path, "a.txt") / "b.txt", "0 0.5 0.5")
    with pytest.raises(InputError, match=r"b\.txt, line 1"):
        Data.open(tmp_path, with_images=False).read("")


@pytest.mark.parametrize(("name", "kind"), [("a.jpg", "GIF"), ("a.jfif", "JPEG"), ("a", "PNG"), ("a.dat", "BMP")])
def test_the_decoder_decides_what_is_an_image(tmp_path, name, kind):
    Image.fromarray(texture(0)).save(make(tmp_path, "a.txt") / name, kind)
    assert read(tmp_path)[""].boxes.xyxy.round().tolist() == [[40, 32, 60, 48]]


@pytest.mark.parametrize("with_images", [True, False])
def test_an_image_without_xml_is_fire_free_but_a_mask_is_no_image(tmp_path, with_images):
    make(tmp_path, "JPEGImages/a.jpg", "Annotations/a.xml", "JPEGImages/sky.jpg", "SegmentationClass/a.png", "logo.png")
    labels = Data.open(tmp_path, with_images).read("")
    assert (labels.files, labels.sizes.tolist(), len(labels.boxes)) == (["a.jpg", "sky.jpg"], [[100, 80]] * 2, 1)
    assert findings(tmp_path) == {"unlabelled_images": ["sky.jpg"], "unlisted_images": ["a.png", "logo.png"]}


def test_a_split_without_any_label_is_not_fire_free(tmp_path):
    root = make(yolo_dataset(tmp_path, count=1, config=None), "images/test/a.jpg", "no_fire/b.jpg")
    assert stems(root) == {"train": ["train0"], "val": ["val0"], "": ["b"]}
    assert findings(root)["unlisted_images"] == ["a.jpg"]
    with pytest.raises(InputError, match="no image has a label file"):
        read(write(root / "data.yaml", "train: images/train\ntest: images/test"))


def test_the_format_that_labels_the_most_images_is_read(tmp_path):
    root = yolo_dataset(tmp_path)
    write(root / "val_coco.json", coco_document(["val0.jpg", "val1.jpg"]))
    assert_clean(root)
    assert findings(root) == {"unused_labels": ["val_coco.json"]}


@pytest.mark.parametrize("config", [None, "names: [fire, smoke]"])
@pytest.mark.parametrize("place", ["labels/{}", "images/{}"])
def test_each_folder_has_its_own_class_list(tmp_path, place, config):
    root = yolo_dataset(tmp_path, count=1, config=config)
    write(root / place.format("train") / "classes.txt", "fire\nsmoke")
    write(root / place.format("val") / "classes.txt", "smoke\nfire")
    found = {split: labels.names[labels.boxes.classes[0]] for split, labels in read(root).items()}
    assert found == {"train": "fire", "val": "smoke"}


def test_a_set_beside_another_keeps_its_own_classes(tmp_path):
    yolo_dataset(tmp_path / "a", count=1, config="names: [fire]")
    yolo_dataset(tmp_path / "b" / "v2", count=1, config="names: [smoke]")
    labels = read(tmp_path)["val"]
    assert [labels.names[index] for index in labels.boxes.classes] == ["fire", "smoke"]


@pytest.mark.parametrize("content", ["", "Access denied"])
def test_a_damaged_label_file_is_not_a_missing_one(tmp_path, content):
    write(make(tmp_path, "a.jpg", "a.xml", "b.jpg") / "b.xml", content)
    with pytest.raises(InputError, match=r"b\.xml"):
        read(tmp_path)


def test_a_damaged_file_of_another_format_may_hold_the_missing_labels(tmp_path):
    write(make(tmp_path, "a.jpg", "a.txt", "b.jpg") / "rest.json", json.dumps(coco_document(["b.jpg"]))[:-9])
    with pytest.raises(InputError, match=r"rest\.json.*not valid JSON"):
        read(tmp_path)


def test_a_path_through_a_parent_folder(tmp_path):
    yolo_dataset(tmp_path / "set", config="train: images/train\nval: images/val\nnames: [fire]")
    assert not findings(tmp_path / "set" / ".." / "set")


def test_two_images_that_share_a_label_file_are_named(tmp_path):
    assert findings(make(tmp_path, "a.jpg", "a.png", "a.txt")) == {"shared_labels": ["a.txt"]}


def test_a_stale_class_list_gives_way_to_data_yaml_and_is_named(tmp_path):
    root = yolo_dataset(tmp_path)
    write(root / "labels/val/classes.txt", "dog\nperson\nfire")
    assert_clean(root)
    assert findings(root) == {"other_class_lists": ["classes.txt"]}


@pytest.mark.parametrize("text", ["1 smoke\n0 fire", "0: fire\n1: smoke", "fire, smoke", '"fire"\r\n"smoke"'])
def test_class_lists_as_people_write_them(tmp_path, text):
    write(yolo_dataset(tmp_path, count=1, config=None) / "classes.txt", text)
    assert read(tmp_path)["val"].names == ["fire", "smoke"]


@pytest.mark.parametrize("name", ["classes.txt", "data.yaml", "train.txt", "obj.data"])
def test_an_empty_list_or_description_is_refused(tmp_path, name):
    write(yolo_dataset(tmp_path, count=1, config=None) / name, "\n")
    with pytest.raises(InputError, match=f"{name} is empty"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["images/train", "images/test/train_station", "images/test/train"], {"train": ["0"], "test": ["1", "2"]}),
        (["fire_training_data/train", "fire_training_data/val"], {"train": ["0"], "val": ["1"]}),
        (["training/train", "training/val"], {"train": ["0"], "val": ["1"]}),
        (["test/train_station", "test/yard"], {"test": ["0", "1"]}),
        (["fire_train", "fire_test"], {"train": ["0"], "test": ["1"]}),
        (["test_site", "yard"], {"": ["0", "1"]}),
        (["trainval", "test"], {"train": ["0"], "test": ["1"]}),
    ],
)
def test_splits_by_folder(tmp_path, folders, expected):
    for index, folder in enumerate(folders):
        make(tmp_path / folder, f"{index}.jpg", f"{index}.txt")
    assert stems(tmp_path) == expected


@pytest.mark.parametrize(("described", "held_out"), [(True, "val"), (False, "test")])
def test_darknet_lists(tmp_path, described, held_out):
    make(tmp_path, *(f"obj/{index}.{suffix}" for index in range(5) for suffix in ("jpg", "txt")))
    write(tmp_path / "obj.names", "fire")
    write(tmp_path / "train.txt", "data/obj/0.jpg\r\ndata\\obj\\1.jpg\r\n")
    write(tmp_path / "test.txt", "/content/darknet/data/obj/2.jpg\n\ndata/obj/3.jpg")
    if described:
        write(tmp_path / "obj.data", "classes= 1\ntrain = data/train.txt\nvalid=data/test.txt\nnames = data/obj.names")
    assert stems(tmp_path) == {"train": ["0", "1"], held_out: ["2", "3"]}
    assert findings(tmp_path) == {"unlisted_images": ["4.jpg"]} and read(tmp_path)["train"].names == ["fire"]


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"trainval": "a 1\na 2\nb", "test": "a"}, {"train": ["a 1", "a 2", "b"], "test": ["a"]}),
        ({"trainval": "a 1\na 2\nb", "val": "b", "test": "a"}, {"train": ["a 1", "a 2"], "val": ["b"], "test": ["a"]}),
        ({"trainval": "a 1\na 2", "train": "a 2", "test": "b -1"}, {"train": ["a 2"], "val": ["a 1"], "test": ["b"]}),
        ({"test": "a", "val": "", "fire_val": "b  1"}, {"train": ["a 1", "a 2", "b"], "test": ["a"]}),
    ],
)
def test_voc_lists(tmp_path, lists, expected):
    for stem in ("a", "a 1", "a 2", "b"):
        make(tmp_path, f"JPEGImages/{stem}.jpg", f"Annotations/{stem}.xml")
    for name, text in lists.items():
        write(tmp_path / f"ImageSets/Main/{name}.txt", text)
    assert stems(tmp_path) == expected


def test_darknets_own_folders(tmp_path):
    make(tmp_path, "data/obj/a.jpg", "data/obj/a.txt")
    write(tmp_path / "data/train.txt", "/content/darknet/data/obj/a.jpg")
    assert stems(write(tmp_path / "cfg/fire.data", "train = data/train.txt")) == {"train": ["a"]}


def test_an_export_in_a_folder_beside_its_images(tmp_path):
    assert box_count(write(make(tmp_path, "images/a.jpg") / "export/l.json", coco_document(["a.jpg"]))) == 1


def test_stale_list_lines_cost_no_folder_listing_each(tmp_path, monkeypatch):
    make(tmp_path, *(f"{index}.{suffix}" for index in range(100) for suffix in ("jpg", "txt")))
    write(tmp_path / "train.txt", "".join(f"/content/fire/{index}.jpg\n" for index in range(100)))
    listings = []
    for name in ("listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, real=real: listings.append(path) or real(path))
    assert box_count(write(tmp_path / "data.yaml", "train: train.txt\nnames: [fire]")) == 100
    assert len(listings) < 20


def test_a_missing_image_is_not_its_namesake_in_another_split(tmp_path):
    make(tmp_path, "images/train/1.jpg", "labels/train/1.txt", "images/val/2.jpg", "labels/val/2.txt")
    write(tmp_path / "val.txt", "/gone/images/val/1.jpg")
    with pytest.raises(InputError, match="isn't there"):
        read(write(tmp_path / "data.yaml", "train: images/train\nval: val.txt"))
    root = make(tmp_path / "coco", "train/1.jpg", "valid/2.jpg", "valid/3.jpg")
    write(root / "train/_annotations.coco.json", coco_document(["1.jpg"]))
    write(root / "valid/_annotations.coco.json", coco_document(["1.jpg", "2.jpg"]))
    assert stems(root) == {"train": ["1"], "val": ["2"]}
    assert findings(root) == {"orphan_labels": ["1.jpg"], "unlisted_images": ["3.jpg"]}


def test_one_coco_file_keeps_its_images_splits(tmp_path):
    files = ["train/a.jpg", "val/a.jpg", "val/b.jpg"]
    write(make(tmp_path, *files) / "all.json", coco_document(files))
    assert stems(tmp_path) == {"train": ["a"], "val": ["a", "b"]}
    assert Data.open(tmp_path / "all.json", with_images=False).splits == ("",)


def test_a_file_of_all_images_beside_those_of_the_splits_adds_none_twice(tmp_path):
    make(tmp_path, "images/a.jpg", "images/b.jpg", "images/c.jpg")
    for name, files in {"trainval": "ab", "val": "b", "test": "c", "all": "abc"}.items():
        write(tmp_path / "annotations" / f"{name}.json", coco_document([f"{stem}.jpg" for stem in files]))
    assert stems(tmp_path) == {"train": ["a"], "val": ["b"], "test": ["c"]}


def test_two_exports_of_the_same_images_are_refused(tmp_path):
    for name in ("monday", "tuesday"):
        write(make(tmp_path, "a.jpg") / f"{name}.json", coco_document(["a.jpg"]))
    with pytest.raises(InputError, match="both label"):
        read(tmp_path)
    assert box_count(tmp_path / "monday.json") == 1


def test_folders_of_one_role_keep_their_own_labels(tmp_path):
    make(tmp_path, "images/a.jpg", "images/a.txt", "photos/a.jpg", "photos/b.jpg", "photos/b.txt")
    write(tmp_path / "photos/a.txt", "")
    labels = read(tmp_path)[""]
    assert [labels.files[image] for image in labels.boxes.images] == ["images/a.jpg", "photos/b.jpg"]


def test_masks_among_the_labels_are_no_images(tmp_path):
    make(tmp_path, "images/a.jpg", "labels/a.txt", "labels/a.png", "annotations/a.png")
    assert read(tmp_path)[""].paths == [tmp_path / "images/a.jpg"]
    assert findings(tmp_path) == {"unlisted_images": ["a.png", "a.png"]}


@pytest.mark.parametrize("labels", ["{}/labels.json", "annotations/{}.json"])
def test_each_videos_file_takes_its_own_frames(tmp_path, labels):
    for video, width in (("dock", 10), ("yard", 20)):
        make(tmp_path, f"{video}/0.jpg")
        write(tmp_path / labels.format(video), coco_document(["0.jpg"], bbox=(0, 0, width, 10)))
    found = read(tmp_path)[""]
    assert (found.files, found.boxes.xyxy[:, 2].tolist()) == (["dock/0.jpg", "yard/0.jpg"], [10, 20])


def test_images_outside_the_descriptions_folder(tmp_path):
    yolo_dataset(tmp_path / "elsewhere", config=None)
    write_image(tmp_path / "project" / "plot.png")
    config = "path: ../elsewhere\ntrain: images/train\nval: images/val\nnames: [fire]"
    assert_clean(path := write(tmp_path / "project" / "fire.yaml", config))
    assert not findings(path)
