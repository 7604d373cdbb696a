"""What labelling tools write, and what we write for them. Every image is 100x80 with one fire at BOX."""

import json
import shutil
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import load, write, write_image
from hypothesis import given
from hypothesis import strategies as st
from test_readers import BOX, assert_clean, coco_document, findings, read, voc_document

from pipeline.boxes import Boxes
from pipeline.data.formats import shapes, write_prelabels
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.errors import InputError


def boxes_by_image(path, split=""):
    labels = read(path)[split]
    rows = labels.boxes.rows_by_image(len(labels))
    return {name: labels.boxes.xyxy[own].round(2).tolist() for name, own in zip(labels.files, rows)}


def images(folder, *names):
    for name in names:
        write_image(folder / name)


@given(st.floats(1, 50), st.floats(1, 50), st.floats(-360, 360))
def test_a_turned_shape_is_boxed_by_its_outline(width, height, degrees):
    import cv2

    corners = cv2.boxPoints(((60, 70), (width, height), degrees))
    box = (60 - width / 2, 70 - height / 2, 60 + width / 2, 70 + height / 2)
    np.testing.assert_allclose(shapes.turned(box, degrees), [*corners.min(0), *corners.max(0)], atol=1e-3)
    steps = np.linspace(0, 2 * np.pi, 5000)
    outline = (width * np.cos(steps) + 1j * height * np.sin(steps)) * np.exp(1j * np.radians(degrees))
    reach = [outline.real.max(), outline.imag.max()]
    np.testing.assert_allclose(shapes.ellipse((0, 0), (width, height), degrees)[2:], reach, atol=1e-2)


def test_cvats_rotation_in_coco(tmp_path):
    document = coco_document(["a.jpg"], bbox=(42, 30, 16, 20))
    document["annotations"][0]["attributes"] = {"occluded": False, "rotation": 90.0}
    images(tmp_path, "a.jpg")
    assert boxes_by_image(write(tmp_path / "labels.json", document)) == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    "turned",
    [
        "<bndbox><xmin>42</xmin><ymin>30</ymin><xmax>58</xmax><ymax>50</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>270.0</value></attribute></attributes>",
        "<robndbox><cx>50</cx><cy>40</cy><w>16</w><h>20</h><angle>1.5707963</angle></robndbox>",
    ],
)
def test_rotation_in_voc(tmp_path, turned):
    images(tmp_path, "a.jpg")
    write(tmp_path / "a.xml", f"<annotation><object><name>fire</name>{turned}</object></annotation>")
    assert boxes_by_image(tmp_path) == {"a.jpg": [BOX]}


def labelme(name, *drawn, **more):
    return {"version": "5.4.1", "flags": {}, "shapes": list(drawn), "imagePath": name, "imageData": None} | {
        "imageHeight": 80,
        "imageWidth": 100,
        **more,
    }


def shape(kind, points, **more):
    return {"label": "fire", "points": points, "group_id": None, "shape_type": kind, "flags": {}} | more


@pytest.mark.parametrize(
    ("drawn", "box"),
    [
        ([shape("rectangle", [[60, 48], [40, 32]])], BOX),
        ([shape("rectangle", [[40, 32], [60, 32], [60, 48], [40, 48]], score=None)], BOX),
        ([shape(None, [[40, 40], [50, 32], [60, 48]])], BOX),
        ([shape("circle", [[50, 40], [53, 44]])], [45, 35, 55, 45]),
        ([shape("mask", [[40, 32], [60, 48]])], BOX),
        ([shape("oriented_rectangle", [[50, 32], [60, 40], [50, 48], [40, 40]])], BOX),
        ([shape("polygon", [[x, 32], [x + 5, 32], [x, 48]], group_id=0) for x in (40, 55)], BOX),
        ([shape("point", [[1, 1]]), shape("rectangle", [[40, 32], [60, 48]])], BOX),
    ],
)
def test_labelme_shapes(tmp_path, drawn, box):
    images(tmp_path, "a.jpg", "sky.jpg")
    write(tmp_path / "a.json", "\ufeff" + json.dumps(labelme("a.jpg", *drawn), sort_keys=True))
    assert boxes_by_image(tmp_path) == {"a.jpg": [box], "sky.jpg": []}
    assert findings(tmp_path)["unlabelled_images"] == ["sky.jpg"]


def test_an_image_that_is_marked_without_a_box_is_not_fire_free(tmp_path):
    images(tmp_path, "a.jpg", "line.jpg", "flag.jpg", "clear.jpg")
    write(tmp_path / "a.json", labelme("a.jpg", shape("rectangle", [[40, 32], [60, 48]])))
    write(tmp_path / "line.json", labelme("line.jpg", shape("linestrip", [[1, 1], [9, 9], [3, 20]])))
    write(tmp_path / "flag.json", labelme("flag.jpg", flags={"fire": True}))
    write(tmp_path / "clear.json", labelme("clear.jpg", flags={"fire": False, "no_fire": True}))
    assert boxes_by_image(tmp_path) == {"a.jpg": [BOX], "clear.jpg": []}
    assert findings(tmp_path) == {"boxless_images": ["flag.jpg", "line.jpg"]}


def cvat(body, meta=""):
    labels = "<labels><label><name>fire</name><type>any</type></label><label><name>smoke</name></label></labels>"
    return f"<annotations><version>1.1</version><meta><task>{labels}{meta}</task></meta>{body}</annotations>"


CVAT_BOX = '<box label="fire" occluded="0" xtl="40.00" ytl="32.00" xbr="60.00" ybr="48.00"></box>'


@pytest.mark.parametrize(
    "drawn",
    [
        CVAT_BOX,
        '<box label="fire" xtl="42" ytl="30" xbr="58" ybr="50" rotation="90.00"/>',
        '<polygon label="fire" points="40.0,40.0;50.0,32.0;60.0,48.0"/><tag label="night"/>',
        '<polygon label="fire" group_id="2" points="40,32;45,32;40,48"/>'
        '<mask label="fire" group_id="2" rle="0, 9" left="57" top="40" width="3" height="3"/>',
        '<ellipse label="fire" cx="50" cy="40" rx="8" ry="10" rotation="90"/>',
        '<mask label="fire" rle="0, 320" left="40" top="32" width="20" height="16"/>',
    ],
)
def test_cvat_for_images_in_its_zip(tmp_path, drawn):
    body = f'<image id="0" name="yard/a.jpg" width="100" height="80">{drawn}</image><image id="1" name="sky.jpg"/>'
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", '<?xml version="1.0" encoding="utf-8"?>\n' + cvat(body))
        for name in ("yard/a.jpg", "sky.jpg"):
            archive.write(write_image(tmp_path / name), f"images/{name}")
    assert boxes_by_image(tmp_path / "task.zip") == {"yard/a.jpg": [BOX], "sky.jpg": []}
    assert read(tmp_path / "task.zip")[""].names == ["fire", "smoke"] and not findings(tmp_path / "task.zip")


def test_a_cvat_projects_subsets_are_its_splits(tmp_path):
    body = ""
    for subset in ("Train", "Validation"):
        images(tmp_path / "images" / subset, "0.jpg", "1.jpg", "2.jpg")
        body += "".join(f'<image name="{at}.jpg" subset="{subset}">{CVAT_BOX}</image>' for at in range(3))
    file = write(tmp_path / "annotations.xml", cvat(body))
    for path in (tmp_path, file):
        assert_clean(path)
        assert read(path)["val"].paths[0].parent.name == "Validation"
    assert Data.open(file, with_images=False).splits == ("train", "val")


def test_cvat_tracks(tmp_path):
    def box(frame, x, outside=0):
        return f'<box frame="{frame}" outside="{outside}" keyframe="1" xtl="{x}" ytl="32" xbr="{x + 20}" ybr="48"/>'

    track = f'<track id="0" label="fire">{box(12, 10)}{box(16, 30)}{box(18, 30, outside=1)}</track>'
    meta = "<size>6</size><start_frame>10</start_frame><frame_filter>step=2</frame_filter>"
    write(tmp_path / "annotations.xml", cvat(track, meta))
    with pytest.raises(InputError, match="with their images"):
        read(tmp_path)
    images(tmp_path / "images", *(f"frame_{frame:06d}.PNG" for frame in range(10, 22, 2)))
    found = [[box[0] for box in own] for own in boxes_by_image(tmp_path).values()]
    assert found == [[], [10], [20], [30], [], []]


def region(kind="rectanglelabels", name="r1", **value):
    value = value or {"x": 40, "y": 40, "width": 20, "height": 20, "rotation": 0, kind: ["fire"]}
    return {
        "id": name,
        "type": kind,
        "original_width": 100,
        "original_height": 80,
        "image_rotation": 90,
        "value": value,
    }


def task(address, *annotations, **more):
    return {"id": address, "data": {"image": address}, "annotations": list(annotations)} | more


@pytest.mark.parametrize(
    "result",
    [
        [region() | {"origin": "prediction", "score": 0.4}],
        # Turned a quarter about its first corner, at 60, 32: 16 pixels long and 20 wide.
        [region(x=60, y=40, width=16, height=25, rotation=90, rectanglelabels=["fire"])],
        [region("polygonlabels", points=[[40, 50], [50, 40], [60, 60]], polygonlabels=["fire"])],
        [region("ellipselabels", x=50, y=50, radiusX=10, radiusY=10, rotation=0, ellipselabels=["fire"])],
        [region("rectangle", x=40, y=40, width=20, height=20), region("labels"), {"type": "relation", "from_id": "a"}],
        [{"value": region()["value"]}],
    ],
)
def test_label_studio_shapes(tmp_path, result):
    images(tmp_path, "a.jpg")
    assert boxes_by_image(write(tmp_path / "export.json", [task("a.jpg", {"result": result})])) == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("/data/upload/3/0a1b2c3d-yard_cam_1.jpg", "yard cam (1).jpg"),
        ("/data/upload/3/0a1b2c3d-a.jpg", "0a1b2c3d-a.jpg"),
        ("/data/local-files/?d=site%5Cimages%5Cn%C3%A9+1.jpg", "images/né+1.jpg"),
        ("https://bucket.example/site/a%20b.jpg?Signature=secret", "a b.jpg"),
        ("s3://bucket/cam2/a.jpg", "cam2/a.jpg"),
    ],
)
def test_label_studio_addresses(tmp_path, address, name):
    images(tmp_path, name, "cam1/b.jpg")
    labels = read(write(tmp_path / "export.json", [task(address, {"result": [region()]})]))[""]
    assert labels.paths == [tmp_path / name] and "secret" not in str(labels.findings)


def test_only_what_was_submitted_in_label_studio_counts(tmp_path):
    wrong = {"result": [region(x=1, y=1, width=5, height=5, rectanglelabels=["fire"])], "updated_at": "2024-01-01"}
    right = {"result": [region()], "updated_at": "2024-02-01"}
    tasks = [
        task("twice.jpg", right, wrong, predictions=[wrong]),
        task("clear.jpg", {"result": []}, predictions=[wrong]),
        task("skipped.jpg", {"result": [], "was_cancelled": True}),
        task("untouched.jpg", predictions=[wrong]),
        task("chosen.jpg", {"result": [{"type": "choices", "value": {"choices": ["Smoke"]}}]}),
    ]
    images(tmp_path, *(one["id"] for one in tasks))
    write(tmp_path / "project-1.json", tasks)
    assert boxes_by_image(tmp_path) == {"twice.jpg": [BOX], "clear.jpg": []}
    assert findings(tmp_path) == {
        "boxless_images": ["chosen.jpg"],
        "unfinished_images": ["skipped.jpg", "untouched.jpg"],
        "relabelled_images": ["twice.jpg"],
    }


def test_label_studios_short_export(tmp_path):
    value = region()["value"] | {"original_width": 100, "original_height": 80}
    records = [
        {"img": "/data/upload/1/0a1b2c3d-a.jpg", "id": 1, "tag": [value], "annotator": 1, "annotation_id": 4},
        {"img": "/data/upload/1/1a1b2c3d-clear.jpg", "id": 2, "annotator": 1, "annotation_id": 5},
        {"img": "/data/upload/1/2a1b2c3d-later.jpg", "id": 3, "annotator": None, "annotation_id": None},
    ]
    images(tmp_path, "a.jpg", "clear.jpg", "later.jpg")
    assert boxes_by_image(write(tmp_path / "min.json", records)) == {"a.jpg": [BOX], "clear.jpg": []}


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\n\na.jpg,100,80,fire,40,32,60,48\n",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,160,fire,80,64,120,96\n",
        "a.jpg,40,32,60,48,fire\nsky.jpg,,,,,\n",
        "Yard\na.jpg,40.000,32.000,60.000,48.000,fire,\n",
        "sky.jpg,,,,,\r\na.jpg,40,32,60,48,fire\r\n",
        '\ufeffsep=;\r\nYard\r\n"Image";"XMin";"YMin";"XMax";"YMax";"Label";Note\r\na.jpg;40,0;32;60;48;fire;x\r\n;;\r\n',
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nfire,40,32,20,16,a.jpg",
    ],
)
def test_csv_kinds(tmp_path, text):
    for split in ("train", "valid"):
        images(tmp_path / split, "a.jpg", "sky.jpg")
        write(tmp_path / split / "_annotations.csv", text)
    assert boxes_by_image(tmp_path, "val") == {"a.jpg": [BOX], "sky.jpg": []}
    assert len(Data.open(tmp_path, with_images=False).read("val")) == 2


def test_a_csv_says_nothing_of_the_images_of_another(tmp_path):
    images(tmp_path / "images", "a.jpg", "b.jpg")
    write(tmp_path / "train.csv", "a.jpg,40,32,60,48,fire")
    write(tmp_path / "test.csv", "b.jpg,40,32,60,48,fire")
    assert boxes_by_image(tmp_path, "test") == {"b.jpg": [BOX]}
    assert boxes_by_image(tmp_path / "train.csv") == {"a.jpg": [BOX]}


def test_a_misnamed_row_never_leaves_its_image_fire_free(tmp_path):
    images(tmp_path, "a.jpg", "img_007.jpg")
    write(tmp_path / "labels.csv", "a.jpg,40,32,60,48,fire\nimg_7.jpg,40,32,60,48,fire")
    with pytest.raises(InputError, match=r"img_7\.jpg isn't there, and .*img_007"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", labelme("a.jpg", shape("rectangle", [[40, 32], [60, 48]]))),
        ("l.xml", cvat(f'<image name="a.jpg" width="100" height="80">{CVAT_BOX}</image>')),
        ("l.json", [task("/data/upload/1/0a1b2c3d-a.jpg", {"result": [region()]})]),
        ("l.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,fire,40,32,60,48"),
    ],
)
def test_saved_predictions_are_scored_against_each_format(cli, tmp_path, name, content):
    write(tmp_path / "set" / "classes.txt", "smoke\nfire")
    predictions = write(tmp_path / "p" / "a.txt", "1 0.5 0.5 0.2 0.2 0.9").parent
    out = cli("evaluate", labels=write(tmp_path / "set" / name, content), predictions=predictions, report=False).out
    assert load(out / "metrics.json")["protocols"]["voc"]["per_class"]["fire"]["ap"] == 1


def scored_coco():
    document = coco_document(["a.jpg"])
    document["annotations"][0]["score"] = 0.8
    return document


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.json", scored_coco(), "predictions, not labels"),
        ("a.json", labelme("a.jpg", shape("rectangle", [[1, 1], [9, 9]], score=0.3)), "predictions, not labels"),
        ("a.xml", voc_document("a.jpg").replace("<bndbox>", "<score>0.5</score><bndbox>"), "predictions, not labels"),
        ("l.csv", "file,class,x1,y1,x2,y2,confidence\na.jpg,fire,1,1,9,9,0.7", "line 2: .*predictions"),
        ("l.json", [task("a.jpg", predictions=[{"result": [region()]}])], "only a model's predictions"),
        ("l.json", [task("a.jpg", {"result": [region("brushlabels", rle=[0, 1])]})], "brush"),
        ("l.json", coco_document(["a.jpg"], bbox=(0.4, 0.4, 0.2, 0.2)), "normalised"),
        ("l.json", coco_document(["a.jpg"] * 5, bbox=(60, 40, 90, 70)), "far corner"),
        ("l.json", coco_document(["x/a.jpg", "y/a.jpg"]), "both stand for"),
        ("l.csv", "file,class,x1,y1,x2,y2\na.jpg,fire,1,,9,9", "line 2: y1 must be a number"),
        ("l.csv", 'file,class,x1,y1,x2,y2\na.jpg,fire,1,1,"1,200",9', "thousands or decimals"),
        ("l.csv", "file,class,x1,y1,x2,y2\na.jpg,fire,1,1,1.200,9.5", "thousands or decimals"),
        ("l.csv", "file,class,xmin,ymin\na.jpg,fire,1,1", "without the columns"),
        ("l.json", [{"image": "a.jpg", "annotations": [{"label": "fire", "coordinates": {}}]}], "Create ML"),
        ("l.json", {"a.jpg1": {"regions": [{"shape_attributes": {}}]}}, "VGG"),
        ("a.jpg.json", {"objects": [{"classTitle": "fire"}]}, "Supervisely"),
        ("_annotations.txt", "a.jpg 40,32,60,48,0", "YOLO Keras"),
        ("_classes.csv", "filename, fire, smoke\na.jpg, 1, 0", "no boxes"),
        ("p.json", [{"score": 0.5, "image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}], "swapped"),
        ("fire.tfrecord", b"\0\1", "TFRecord"),
        ("boxes.json", {"a.jpg": [1, 2, 3, 4]}, "boxes.json may be labels"),
        ("a.roi", "1 2 3 4", r"\.roi"),
    ],
)
def test_what_cannot_be_labels_is_named(tmp_path, name, content, cause):
    images(tmp_path, "a.jpg")
    write(tmp_path / name, content)
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path)
    assert "negatives=" not in str(refusal.value)


@pytest.mark.parametrize("folders", [("fire", "no_fire"), ("train/Fire_images", "train/non_fire_images"), ("fire",)])
def test_class_folders_have_no_boxes(tmp_path, folders):
    images(tmp_path, *(f"{folder}/a.jpg" for folder in folders))
    if len(folders) > 1:
        write(tmp_path / "notes.txt", "Taken in May.")
    with pytest.raises(InputError, match="no boxes") as refusal:
        read(tmp_path)
    assert "negatives=" not in str(refusal.value) and f"{folders[0].split('/')[-1]}/" in str(refusal.value)


@pytest.fixture
def drafted(tmp_path):
    files = ["yard é&1.jpg", "clear.jpg"]
    images(tmp_path / "images", *files)
    boxes = Boxes([BOX, [0, 0, 25, 20]], [0, 1], scores=[0.75, 0.5])
    write_prelabels(LabelSet(files, [None] * 2, np.array([[100, 80]] * 2), ["fire", "smoke <b>"], boxes), tmp_path)
    return tmp_path


def assert_drafted(path):
    assert boxes_by_image(path) == {"yard é&1.jpg": [BOX, [0, 0, 25, 20]], "clear.jpg": []}
    labels = read(path)[""]
    assert [labels.names[index] for index in labels.boxes.classes] == ["fire", "smoke <b>"]


def test_prelabels_are_a_dataset_that_says_what_it_is(drafted):
    assert_drafted(drafted)
    assert list(findings(drafted)) == ["model_labelled"]


@pytest.mark.parametrize("name", ["cvat.xml", "coco.json"])
def test_prelabels_come_back(drafted, name):
    export = write(drafted / f"export-{name}", (drafted / "prelabels" / name).read_bytes())
    assert_drafted(export)
    assert "model_labelled" not in findings(export)


def test_an_export_in_the_folder_replaces_the_draft(drafted, tmp_path_factory):
    corrected = f'<image name="yard é&amp;1.jpg"/><image name="clear.jpg">{CVAT_BOX}</image>'
    write(drafted / "annotations.xml", cvat(corrected))
    write(drafted / "run.json", {})
    archive = shutil.make_archive(tmp_path_factory.mktemp("zip") / "set", "zip", drafted.parent, drafted.name)
    for path in (drafted, archive):
        assert boxes_by_image(path) == {"yard é&1.jpg": [], "clear.jpg": [BOX]} and not findings(path)


def test_cvat_prelabels_have_what_its_importer_asks_for(drafted):
    root = ElementTree.parse(drafted / "prelabels" / "cvat.xml").getroot()
    assert root.findtext("version") == "1.1"
    assert [(one.get("id"), one.get("name")) for one in root.iter("image")] == [
        ("0", "clear.jpg"),
        ("1", "yard é&1.jpg"),
    ]
    corners = {"xtl": "40.00", "ytl": "32.00", "xbr": "60.00", "ybr": "48.00"}
    assert (
        root.find("image/box").attrib == {"label": "fire", "source": "auto", "occluded": "0", "z_order": "0"} | corners
    )
    assert [one["name"] for one in load(drafted / "prelabels" / "cvat-labels.json")] == ["fire", "smoke <b>"]


def test_coco_prelabels_open_in_pycocotools(drafted):
    from pycocotools.coco import COCO

    assert COCO(drafted / "prelabels" / "coco.json").imgToAnns[1][0]["bbox"] == [40, 32, 20, 16]


def test_label_studio_prelabels_fit_their_config_and_come_back_once_submitted(drafted):
    tasks = load(drafted / "prelabels" / "label-studio.json")
    view = ElementTree.parse(drafted / "prelabels" / "label-studio-config.xml").getroot()
    first, tool = tasks[0]["predictions"][0]["result"][0], view.find("RectangleLabels")
    assert (first["from_name"], first["to_name"]) == (tool.get("name"), view.find("Image").get("name"))
    assert first["value"] == region()["value"] and first["score"] == 0.75
    with pytest.raises(InputError, match="only a model's predictions"):
        read(write(drafted / "export.json", tasks))
    assert_drafted(write(drafted / "export.json", [one | {"annotations": one["predictions"]} for one in tasks]))
