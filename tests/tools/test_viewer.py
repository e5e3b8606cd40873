"""Uses the viewer in a browser. A script added to the page acts, and notes what it then sees."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from resnet import resnet

from glassnet import sym
from glassnet._inspection.dumps import stages, viewer
from glassnet._inspection.dumps.subject import Subject
from glassnet._inspection.dumps.viewer import find_blocks

ODD = '</script><b>"x\\'
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1200,800 --virtual-time-budget=5000"""

VISIT = """
const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => all(selector)[0];
const names = (selector) => all(`${selector} .name`).map((each) => each.textContent);
const box = (name) => all(".box").find((each) => each.firstChild.textContent === name);
const send = (target, type, options) =>
  target.dispatchEvent(new PointerEvent(type, { bubbles: true, ...options }));
const place = () => one("#scene").getBoundingClientRect();
const seen = { opened: names(".box"), bold: all("b").length, outlined: all(".rim rect").length };

seen.timed = box("unit1_fc").textContent;
one("#overlay").value = "max";
one("#overlay").dispatchEvent(new Event("change"));
seen.infinite = box("unit1_fc").textContent;

send(box("unit1_fc"), "click");
one("#panel summary").click();
await new Promise((resolve) => one("#panel details").addEventListener("toggle", resolve));
seen.panel = one("#panel").textContent;

one("#collapse").click();
seen.collapsed = names(".box");
send(box("unit1"), "dblclick");
seen.expanded = names(".box");

one("#search").value = "UNIT2_re";
one("#search").dispatchEvent(new Event("input"));
seen.matched = names(".match");
one("#search").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
seen.revealed = names(".selected");

const before = place();
send(one("#canvas"), "pointerdown", { clientX: 10, clientY: 10 });
send(one("#canvas"), "pointermove", { clientX: 50, clientY: 10, buttons: 1 });
seen.panned = place().x - before.x;
one("#canvas").dispatchEvent(new WheelEvent("wheel", { deltaY: -20, ctrlKey: true }));
seen.zoomed = place().height / before.height;
document.body.dataset.seen = JSON.stringify(seen);
"""


def visit(page, script, folder):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    path = folder / "page.html"
    path.write_text(f'{page}<script type="module">{script}</script>', "utf-8")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*FLAGS.split(), f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * is_root]
    command = [browser, *flags, "--enable-logging=stderr", "--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
    notes = re.search(r'data-seen="([^"]*)"', done.stdout)
    assert notes, done.stderr
    return json.loads(html.unescape(notes[1]))


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    net = sym.var("data")
    for unit in ("unit1", "unit2"):
        net = sym.relu(
            sym.FullyConnected(net, num_hidden=4, name=f"{unit}_fc"), name=f"{unit}_relu"
        )
    subject = Subject(sym.softmax(net, name=ODD)._network(), {"data": (2, 3)}, {})
    description = stages.describe(subject, title=ODD, code=True)
    page = viewer.render(description, {"unit1_fc": 0.0025}, {"unit1_fc": {"max": float("inf")}})
    return visit(page, VISIT, tmp_path_factory.mktemp("viewer"))


def test_it_draws_the_operators_under_their_names_as_text(seen):
    assert seen["opened"] == ["data", "unit1_fc", "unit1_relu", "unit2_fc", "unit2_relu", ODD]
    assert seen["bold"] == 0


def test_fused_nodes_are_outlined(seen):
    assert seen["outlined"] == 4


def test_overlays_show_their_numbers(seen):
    assert seen["timed"].endswith("2.5 ms") and seen["infinite"].endswith("Infinity")


def test_the_panel_has_attributes_weights_and_code(seen):
    for expected in ("num_hidden4", "unit1_fc_weight4x3", "matrix product", "define "):
        assert expected in seen["panel"]


def test_blocks_collapse_and_expand(seen):
    assert seen["collapsed"] == ["data", "+ unit1", "+ unit2", ODD]
    assert seen["expanded"] == ["data", "unit1_fc", "unit1_relu", "+ unit2", ODD]


def test_a_search_looks_inside_blocks(seen):
    assert (seen["matched"], seen["revealed"]) == (["+ unit2"], ["unit2_relu"])


def test_it_pans_and_zooms(seen):
    assert seen["panned"] == pytest.approx(40) and seen["zoomed"] > 1.1


def test_edges_that_are_too_long_to_lay_out_are_named_instead(tmp_path):
    net = data = sym.var("data")
    for _ in range(100):
        net = net + data
    script = """const texts = (q) => [...document.querySelectorAll(q)].map((e) => e.textContent);
    document.body.dataset.seen = JSON.stringify([texts(".edge").length, texts(".far")]);"""
    page = viewer.render(stages.outline(Subject(net._network(), {}, {})))
    drawn, notes = visit(page, script, tmp_path)
    named = notes.count("from data")
    assert named and drawn + named == 199 and f"to {named} more" in notes


def blocks_of(symbol):
    items = stages.outline(Subject(symbol._network(), {}, {})).nodes
    return {
        item.name: [path[-1] for path in paths] for item, paths in zip(items, find_blocks(items))
    }


def test_blocks_nest_by_prefix():
    blocks = blocks_of(resnet(18))
    assert blocks["stage2_block1_1_conv"] == ["stage2", "stage2_block1", "stage2_block1_1"]
    assert blocks["scores"] == blocks["stem_conv_weight"] == []


def test_a_prefix_of_scattered_nodes_is_no_block():
    net = sym.var("data")
    for layer in range(3):
        net = sym.relu(sym.exp(net, name=f"exp_{layer}"), name=f"relu_{layer}")
    assert not any(blocks_of(net).values())


def test_an_automatic_name_stays_with_its_inputs():
    data = sym.var("data")
    total = sym.exp(data, name="unit_a") + sym.log(data, name="unit_b")
    assert blocks_of(sym.relu(total, name="end"))[total.name] == ["unit"]
