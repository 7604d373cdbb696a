"""The report as its reader meets it: the page in a browser, its plots and tables, and the commands that it suggests."""

import csv
import html
import re
import shlex
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import CASES, load, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from references import coco_documents
from staged_site import build_site
from test_metrics_values import detector_output

from pipeline.metrics.curves import Curves
from pipeline.metrics.outlines import outline
from pipeline.metrics.protocols import PROTOCOLS
from pipeline.report import lettering

HOSTILE = ["<script>alert(1)</script>", "=1+1", r"$\frac{a$", "_hidden", '"><img src=x onerror=alert(1)>', "火\x1b[31m"]
FIVE = {"labels": CASES / "five-classes/labels.json", "predictions": CASES / "five-classes/predictions.json"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build_site(tmp_path_factory.mktemp("site") / "l'été, (1)")


@pytest.fixture(scope="module")
def evaluated(site):
    import pipeline

    return pipeline.evaluate(model=site.model, data=site.data, negatives=site.negatives, out=site.root / "report").out


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def texts_of(svg):
    return [text for text in map(str.strip, ElementTree.parse(svg).getroot().itertext()) if text]


def suggested(out):
    return [
        html.unescape(text) for text in re.findall(r'class="command">(fire.*?)<', (out / "report.html").read_text())
    ]


def typed(cli, command):
    program, *words = shlex.split(command)
    assert program == "firesight"
    return cli(*words)


@pytest.mark.slow
def test_the_page_answers_shows_every_mistake_and_stands_alone(site, evaluated, page, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((alone := write(tmp_path / "report.html", (evaluated / "report.html").read_bytes())).as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert page.evaluate("document.images.length > 7 && [...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.inner_text("#answer").startswith("Not yet") and page.locator(".steps .command").count() == 3
    assert [text.split("\n")[0] for text in page.locator("#verdict .bad").all_inner_texts()] == ["False alarms"]

    wrong = {row["file"] for row in rows_of(evaluated / "tables/images.csv") if row["outcome"] in ("fp", "fn")}
    assert wrong == site.false_alarms | site.missed
    for name in wrong:
        assert page.locator(f'figure:has(img[alt="{name}"]) .question').count()
    page.locator('.frame:has(img[alt="lamp0.png"])').click()
    assert page.inner_text("dialog code") == str(site.negatives / "lamp0.png")
    assert page.locator("dialog img").bounding_box()["width"] > 300
    page.keyboard.press("Escape")

    wide = page.locator("#protocols + .scroll")
    name = wide.locator("tbody td").first
    left = name.bounding_box()["x"]
    assert wide.evaluate("table => (table.scrollLeft = 200, table.scrollLeft)") > 100
    assert name.bounding_box()["x"] == left

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4 inside its margins
    assert background() == light
    boxes = [table.bounding_box() for table in page.locator("table").all()]
    assert all(box["x"] + box["width"] <= 718 for box in boxes)
    assert all(upper["y"] + upper["height"] <= lower["y"] for upper, lower in pairwise(boxes))


@pytest.mark.slow
def test_the_slider_starts_on_the_cards_and_its_command_gives_its_counts(cli, evaluated, page):
    page.goto((evaluated / "report.html").as_uri())
    cards = page.locator("#verdict b").all_inner_texts()
    assert [page.inner_text("#caught"), page.inner_text("#flagged")] == cards[:2]
    page.fill("#threshold", "72")
    command = page.inner_text(".slider .command")
    assert command.endswith("conf=0.71") and page.inner_text("#flagged") != cards[1]
    point = load(typed(cli, f"{command} report=false").out / "metrics.json")["operating_point"]
    for card, key in (("caught", "fires_caught"), ("flagged", "false_alarms")):
        assert page.inner_text(f"#{card}-detail") == "{count} of {total} images".format(**point[key])
    for key in ("tp", "fp", "fn"):
        assert int(page.inner_text(f"#{key}")) == sum(row[key] for row in point["per_class"].values())


def test_every_link_leads_to_a_file_fit_for_a_paper(evaluated):
    links = set(re.findall(r'<a href="([^#"]+)"', (evaluated / "report.html").read_text()))
    assert all((evaluated / link).exists() for link in links)
    assert {f"plots/pr_class_fire.{kind}" for kind in ("png", "pdf", "svg", "csv")} | {"tables/per_class.tex"} <= links
    picture = Image.open(evaluated / "plots/pr_class_fire.png")
    assert round(picture.info["dpi"][0]) == 300 and picture.width > 1200
    assert picture.convert("RGBA").getpixel((0, 0)) == (255, 255, 255, 255)
    ap = load(evaluated / "metrics.json")["protocols"]["coco"]["per_class"]["fire"]["ap50"]
    points = [row for row in rows_of(evaluated / "plots/pr_class_fire.csv") if row["curve"].startswith("coco")]
    area = np.trapezoid(*([float(row[key]) for row in points] for key in ("precision", "recall")))
    assert area == pytest.approx(ap, abs=1e-5)
    assert re.search(rf"^fire & .* {ap:.3f} & ", (evaluated / "tables/per_class.tex").read_text(), re.MULTILINE)


def test_a_fire_that_counts_as_fire_free_is_exported_for_relabelling(cli, site, evaluated):
    assert "Counts as fire-free" in (evaluated / "report.html").read_text()
    assert [path.name for path in (evaluated / "relabel/images").iterdir()] == ["unlabelled.png"]
    again = cli("evaluate", model=site.model, data=evaluated / "relabel", report=False)
    assert load(again.out / "metrics.json")["protocols"]["coco"]["map50"] == 1


def test_the_suggested_commands_work_as_typed(cli, site, evaluated):
    saved = cli("evaluate", labels=site.data, predictions=evaluated, rename="{smoke:dark smoke}").out
    alone = cli("evaluate", model=site.model, negatives=f'["{site.negatives}","{site.negatives / "lamp0.png"}"]').out
    loose = cli("evaluate", model=site.model, data=site.data, split="val").out
    strict = cli("evaluate", model=site.model, data=site.data, conf=0.93).out
    commands = {command for out in (evaluated, saved, alone, loose, strict) for command in suggested(out)}
    for step in ("split=val", "false_alarm_budget=", "target_recall=", "table=", "iou=", " detect ", " collect "):
        assert any(step in command for command in commands), step
    for command in sorted(commands):
        if command.split()[1] not in ("run", "export", "crosscheck"):  # those need a real network: see below
            typed(cli, f"{command} report=false" if " evaluate " in command else command)


def test_the_commands_that_need_a_real_model_work_as_typed(cli, demo, tmp_path):
    assert "cross-check agrees" in (demo.out / "report.html").read_text()
    assert {f"training_curves.{kind}" for kind in ("png", "svg")} <= {path.name for path in demo.out.glob("plots/*")}
    scenes = demo.data.parent
    listed = {"train": "images/val", "val": "images/val", "test": "images/test", "names": ["fire", "smoke"]}
    data = write(tmp_path / "data.yaml", {"path": str(scenes), **listed})
    out = cli("evaluate", model=demo.weights, data=data, imgsz=64, conf=0.9).out
    commands = {command.split()[1]: command for command in suggested(out)}
    assert {"run", "crosscheck"} <= set(commands)
    typed(cli, commands["crosscheck"])
    # The training that it suggests is long, so only its start is tried.
    assert (
        typed(cli, commands["run"].replace("run", "train", 1).replace("epochs=30", "epochs=1")).out / "best.pt"
    ).exists()


def test_unmeasured_false_alarms_are_called_so(cli):
    out = cli(
        "evaluate", labels=CASES / "two-images/labels.json", predictions=CASES / "two-images/predictions.json"
    ).out
    page = (out / "report.html").read_text()
    assert re.search(r'id="answer">[^<]*false alarms are unmeasured', page)
    assert re.search(r'id="flagged"[^>]*>unmeasured<', page) and "AP worked out: dog" in page
    assert "map" not in load(out / "metrics.json")["intervals"]


@pytest.mark.parametrize(
    ("keys", "protocol", "key", "iou"),
    [
        ({"classes": "all"}, "coco", "ap50", 0.5),
        ({"iou": 0.3, "inclusive_pixels": True}, "voc", "ap", 0.3),
        ({"protocols": "[voc11]"}, "voc11", "ap", 0.5),
    ],
)
def test_each_legend_equals_metrics_json(cli, tmp_path, keys, protocol, key, iou):
    truth, results = coco_documents(*detector_output(1, images=12), 12, 3)
    truth["annotations"] = [row for row in truth["annotations"] if row["category_id"] != truth["categories"][2]["id"]]
    files = {"labels": write(tmp_path / "l.json", truth), "predictions": write(tmp_path / "p.json", results)}
    out = cli("evaluate", **files, **keys).out
    protocols = load(out / "metrics.json")["protocols"]
    classes = {name: row[key] for name, row in protocols[protocol]["per_class"].items() if row[key] is not None}
    assert len(classes) == len(list(out.glob("plots/pr_class_*.png"))) == (3 if "classes" in keys else 2)
    texts = texts_of(out / "plots/pr_curve.svg")
    assert f"mean {protocols[protocol][f'm{key}']:.3f}" in texts
    assert any(text.startswith(f"{protocol}, IoU {iou}") for text in texts)
    for name, value in classes.items():
        assert f"{name} {value:.3f}" in texts
        own = texts_of(out / f"plots/pr_class_{name.replace(' ', '_')}.svg")
        legends = [found.groups() for text in own if (found := re.fullmatch(r"(\w+) AP(\d+) ([\d.]+)", text))]
        assert legends[0][0] == protocol
        for named, percent, figure in legends:
            row = protocols[named]["per_class"][name]
            assert (int(percent), figure) == (iou * 100, f"{row.get('ap50', row['ap']):.3f}")
    assert f"0.50: {protocols['coco']['map50']:.3f}" in texts_of(out / "plots/pr_by_iou.svg")


@given(st.lists(st.booleans(), max_size=30), st.integers(0, 10), st.sampled_from(sorted(PROTOCOLS)))
def test_the_shaded_area_is_the_ap(hits, unfound, name):
    hits, rule = np.array(hits, bool), PROTOCOLS[name].integration
    count = max(hits.sum() + unfound, 1)
    recalls, precisions = outline(hits, count, rule)
    assert np.trapezoid(precisions, recalls) == pytest.approx(rule(Curves.from_verdicts([hits], np.array([count])))[0])


@pytest.mark.slow
def test_hostile_names_stay_text_and_every_class_gets_its_plot(cli, tmp_path, page):
    rows = detector_output(0, images=200, classes=17)
    for side in rows:
        for row in side[::3]:
            row["cls"] %= len(HOSTILE)
    truth, results = coco_documents(*rows, 200, 17)
    for category, name in zip(truth["categories"], HOSTILE):
        category["name"] = name
    for image in truth["images"]:
        image["file_name"] = f"=<img src=x onerror=alert({image['id']})>.jpg"
    files = {"labels": write(tmp_path / "l.json", truth), "predictions": write(tmp_path / "p.json", results)}
    result = cli("evaluate", **files, table="=1+1")
    page.goto((result.out / "report.html").as_uri())
    text = page.inner_text("body")
    assert all(name in text for name in HOSTILE[:5]) and "onerror=alert" in text
    assert page.locator("img[src=x]").count() == 0 and "\x1b" not in result.text
    assert len(list(result.out.glob("plots/pr_class_*.pdf"))) == 17
    for path in result.out.rglob("*.csv"):
        assert not [cell for row in csv.reader(path.read_text().splitlines()) for cell in row if cell.startswith("=")]
    legends = " ".join(texts_of(result.out / "plots/pr_curve.svg"))
    assert HOSTILE[2] in legends and HOSTILE[3] in legends
    assert r"\$\textbackslash{}frac\{a\$ & " in (result.out / "tables/per_class.tex").read_text()


def test_long_and_chinese_names_stay_distinct(monkeypatch):
    monkeypatch.setattr(lettering.font_manager, "findSystemFonts", list)
    lettering._fonts_for.cache_clear()
    long = [f"thick black smoke over the {side} side of the old chemical plant" for side in ("north", "south")]
    found = lettering.Lettering([*long, "火焰", "烟雾", "a/b", "A:B", "?"])
    lettering._fonts_for.cache_clear()
    for names in (found.titles, found.legends, found.ticks, [name.casefold() for name in found.files]):
        assert len({found.drawable(name) for name in names}) == 7
    assert max(map(len, found.legends)) <= 19 and found.files[2:5] == ["火焰", "烟雾", "a_b"]
    assert (
        found.drawable("烟雾 0.500") == "class #3 0.500" and "north" in found.legends[0] and "south" in found.ticks[1]
    )


def test_an_installed_font_draws_what_the_default_lacks(monkeypatch):
    bundled = lettering.font_manager.findfont("STIXGeneral")
    monkeypatch.setattr(lettering.font_manager, "findSystemFonts", lambda: [__file__, bundled])
    found = lettering.Lettering(["\N{HIRAGANA LETTER NO}"])
    assert found.fonts == ["DejaVu Sans", "STIXGeneral"] and not found.undrawable
