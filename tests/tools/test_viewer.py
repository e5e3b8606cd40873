"""Uses the viewer in Chromium, with the pages that the command writes."""

import colorsys
import itertools
import re

import browser
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from glassnet import gluon, nd, sym
from glassnet._inspection.dumps import stages
from glassnet._inspection.dumps.subject import Subject
from glassnet.tools import cli

pytestmark = pytest.mark.skipif(not browser.is_available(), reason="needs chromium")

ODD = '</script><b>"x\\'
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    started = browser.Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def view(chromium, tmp_path):
    """Saves a symbol with any weights and inputs, dumps it with `flags`, and opens the page."""

    def call(net, *flags, weights=None, inputs=None, status=0, **window):
        if not isinstance(path := net, str):
            net.save(path := "model-symbol.json")
        if weights:
            nd.save("model-0000.params", {f"arg:{k}": nd.array(x) for k, x in weights.items()})
        for name, values in (inputs or {}).items():
            np.save(f"{name}.npy", np.float32(values))
            flags += ("--input", f"{name}={name}.npy")
        page = tmp_path / f"page{next(NUMBERS)}.html"
        assert cli.main(["dump", path, *flags, "-o", str(page)]) == status
        return chromium.open(page.as_uri(), **window)

    return call


def units(last="end"):
    net = sym.var("data")
    for unit in ("unit1", "unit2"):
        net = sym.FullyConnected(net, num_hidden=4, name=f"{unit}_fc")
        net = sym.relu(net, name=f"{unit}_relu")
    return sym.softmax(net, name=last)


def chain(*names):
    net = sym.var("data")
    for name in names:
        net = sym.sin(net, name=name)
    return net


def box(name, nth=0):
    return f"boxes({name!r})[{nth}]"


def detail(page, name, nth=0):
    return page.see(f"{box(name, nth)}.querySelector('.detail').textContent").partition(" · ")[2]


def marks(page):
    pair = "[each.firstChild.textContent, each.querySelector('.mark')?.textContent ?? '']"
    return [tuple(each) for each in page.see(f"all('.box').map((each) => {pair})")]


def selection(page):
    return page.see("texts('.selected .name')")


def is_in_sight(page, element):
    area, middle = page.see("one('#canvas').getBoundingClientRect().toJSON()"), page.middle(element)
    return area["left"] < middle["x"] < area["right"] and area["top"] < middle["y"] < area["bottom"]


def rows(page, part="tbody"):
    titles = page.see("texts('thead button')")
    cells = page.see(f"all('{part} tr').map((row) => [...row.cells].map((c) => c.textContent))")
    return [dict(zip(titles, each)) for each in cells]


def seconds(text):
    number, unit = text.split()
    return float(number) * {"µs": 1e-6, "ms": 1e-3, "s": 1}[unit]


def search(page, text):
    page.press("/")
    page.type(text)


def test_it_draws_the_operators_under_their_names_as_text(view):
    page = view(units(ODD), "--shape=2,3", "--profile", "--statistics")
    names = ["data", "unit1_fc", "unit1_relu", "unit2_fc", "unit2_relu", ODD]
    assert page.see("texts('.box .name')") == names
    assert page.see("all('.rim rect').length") == 4
    search(page, "script")
    page.press("Enter")
    assert page.see("[texts('h1'), all('b').length]") == [[ODD], 0]


def test_the_panel_has_attributes_weights_and_code(view):
    page = view(units(), "--shape=2,3")
    page.click(box("unit1_fc"))
    page.click("one('#panel summary')")
    page.see("new Promise(requestAnimationFrame)")
    for expected in ("num_hidden4", "unit1_fc_weight 4x3", "matrix product", "define "):
        assert expected in page.see("one('#panel').textContent")


def test_blocks_collapse_and_expand_and_a_search_looks_inside(view):
    page = view(units())
    page.click("one('#collapse')")
    assert page.see("texts('.name')") == ["data", "+ unit1", "+ unit2", "end"]
    page.click(box("unit1"), times=2)
    assert page.see("texts('.name')") == ["data", "unit1_fc", "unit1_relu", "+ unit2", "end"]
    search(page, "UNIT2_re")
    assert page.see("texts('.match .name')") == ["+ unit2"]
    page.press("Enter")
    assert selection(page) == ["unit2_relu"]


def test_edges_that_are_too_long_to_lay_out_are_named_instead(view):
    net = data = sym.var("data")
    for _ in range(100):
        net = net + data
    drawn, notes = view(net).see("[texts('.edge').length, texts('.far')]")
    named = notes.count("from data")
    assert named and drawn + named == 199 and f"to {named} more" in notes


def test_a_hub_keeps_its_edge_to_the_next_node(view):
    hub = net = sym.sin(sym.var("data"), name="hub")
    for number in range(20):
        others = [sym.var(f"past{number}_{each}") for each in range(5)]
        net = sym.add_n(hub, *others, net, name=f"layer{number}")
    page = view(net)
    assert page.middle(box("hub"))["y"] < page.middle(box("layer0"))["y"]
    assert "to 19 more" in page.see("texts('.far')")


def test_a_notebooks_frame_has_no_address_but_works(chromium, tmp_path):
    probe = """<script type=module>
    document.querySelector('.box').dispatchEvent(new Event('click', {bubbles: true}));
    parent.postMessage(document.querySelector('h1').textContent, '*')</script>"""
    frame = units()._repr_html_().replace('"></iframe>', f'{probe}"></iframe>')
    heard = "<script>var heard = new Promise((done) => (onmessage = (m) => done(m.data)))</script>"
    (path := tmp_path / "notebook.html").write_text(heard + frame, "utf-8")
    assert chromium.open(path.as_uri()).see("heard") == "data"


# Measurements belong to nodes, and not to their names


class SharedActivation(gluon.HybridBlock):
    def __init__(self):
        super().__init__(prefix="")
        self.first, self.second = gluon.nn.Dense(64, in_units=3), gluon.nn.Dense(2, in_units=64)
        self.act = gluon.nn.Activation("tanh", prefix="act_")

    def hybrid_forward(self, F, x):
        return self.act(self.second(F.log(self.act(self.first(x)) - 100, name="log")))


def test_two_nodes_with_one_name_have_their_own_statistics_and_times(view):
    net = SharedActivation()(sym.var("data"))
    page = view(net, "--shape=256,3", "--statistics", "--profile")
    assert [mark for name, mark in marks(page) if name == "act_fwd"] == ["", "NaN"]
    assert ("log", "first NaN") in marks(page)
    times = [seconds(row["time"]) for row in rows(page) if row["time"]]
    assert sum(times) == pytest.approx(seconds(rows(page, "tfoot")[0]["time"]), rel=0.02)
    page.choose("#overlay", "NaNs")
    assert [detail(page, name) for name in ("act_fwd", "log")] == ["0", "16,384"]

    page.click(box("act_fwd", 1))
    page.open(page.see("location.href"))
    assert page.see(f"{box('act_fwd', 1)}.matches('.selected')")
    assert detail(page, "act_fwd", 1) == "512"


# NaNs and infinities


def test_a_negative_variance_marks_the_node_that_it_spoils(view, capsys):
    net = sym.relu(sym.BatchNorm(sym.var("data"), name="norm"), name="relu")
    net = sym.FullyConnected(net, num_hidden=1, no_bias=True, name="fc")
    weights = {f"norm_{each}": [1, 1] for each in ("gamma", "beta", "moving_mean")}
    weights |= {"norm_moving_var": [1, -1], "fc_weight": [[1, 1]]}
    page = view(net, "--statistics", weights=weights, inputs={"data": [[1, 2], [3, 4]]})
    assert marks(page) == [("data", ""), ("norm", "first NaN"), ("relu", "NaN"), ("fc", "NaN")]
    assert detail(page, "data") == "4" and page.see("texts('#warnings p')") == []

    assert cli.main(["run", "model-symbol.json", "--input=data.npy", "--find-nan"]) == 1
    assert page.see("texts('#first a')") == capsys.readouterr().out.splitlines()[:1]
    page.click("one('#first a')")
    assert selection(page) == ["norm"]
    assert "norm_moving_var 2 float32max 1 min -1 " in page.see("one('#panel').textContent")


@pytest.mark.parametrize("stage", ["operators", "primitives", "fused", "plan"])
def test_a_nan_in_a_weight_is_named_even_if_the_run_then_fails(view, stage):
    net = sym.FullyConnected(sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    net = sym.linalg.potrf(sym.reshape(net, (2, 2)), name="factor")
    weights, inputs = {"fc_weight": [[-1, 0], [np.nan, 1]]}, {"data": np.eye(2)}
    page = view(net, "--statistics", "--stage", stage, weights=weights, inputs=inputs, status=1)
    assert page.see("texts('#warnings p')")[0].startswith("the run failed: factor")
    assert page.see("texts('#first a')")[0].startswith("fc_weight (variable")
    page.click("one('#first a')")
    assert page.see("texts('.selected .mark')") == ["first NaN"]
    assert re.search(r"fc_weight 2x2 float32max 1 .*NaNs 1", page.see("one('#panel').textContent"))


def test_an_allowed_infinity_is_marked_but_is_not_the_first(view):
    net = sym.log(sym.exp(sym.var("data"), name="mask") * -1, name="log")
    page = view(net, "--statistics", "--allow-inf=mask", inputs={"data": [1000]})
    assert {("mask", "Inf"), ("log", "first NaN")} <= set(marks(page))


def test_a_nan_in_a_gradient_is_marked(view):
    net = sym.sqrt(sym.sin(sym.var("data"), name="sine"), name="root")
    page = view(net, "--statistics", "--backward", inputs={"data": [0, 1]})
    assert marks(page) == [("data", ""), ("sine", "Inf"), ("root", "first Inf")]
    assert "in the gradient of sine" in page.see("texts('#first')")[0]


# Numbers


@pytest.mark.parametrize("stage", ["operators", "primitives", "fused", "plan"])
def test_the_times_of_every_stage_add_up_to_the_total(view, stage):
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=32, name="conv")
    net = sym.relu(sym.BatchNorm(net, name="norm"), name="relu")
    page = view(net, "--shape=1,32,4,4", "--profile", "--runs=1", "--stage", stage)
    times = [seconds(row["time"]) for row in rows(page) if row["time"]]
    assert sum(times) == pytest.approx(seconds(rows(page, "tfoot")[0]["time"]), rel=0.02)
    page.click("one('#expand')")
    untaken = page.see("texts('.never .detail')")
    assert bool(untaken) == (stage == "plan")
    assert all(each.endswith(" · no kernel ran") for each in untaken)


def test_a_convolution_before_a_pooling_keeps_its_time(view):
    net = sym.Convolution(sym.var("data"), kernel=(1, 1), num_filter=8, no_bias=True, name="conv")
    net = sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="avg", name="pool")
    page = view(net, "--shape=1,32,8,8", "--profile")
    assert seconds(detail(page, "conv")) > 0
    page.click(box("conv"))
    assert "direct convolution" in page.see("one('#panel').textContent")


def test_a_block_has_the_statistics_of_all_its_tensors_together(view):
    data, lowest = np.float32([1, 2, 6]), np.finfo(np.float32).min
    net = sym.square(sym.negative(sym.var("data"), name="small_a"), name="small_b")
    net = sym.relu(sym.clip(net, lowest, lowest, name="masked_a"), name="masked_b")
    page = view(sym.sin(net), "--statistics", inputs={"data": data})
    page.click("one('#collapse')")
    assert detail(page, "masked") == "0"
    both = np.concatenate([-data, data**2])
    for title in ("max", "min", "mean", "std"):
        page.choose("#overlay", title)
        assert float(detail(page, "small")) == pytest.approx(getattr(both, title)(), rel=1e-3)
    page.choose("#overlay", "min")
    assert detail(page, "masked") == "-3.403e+38"


def test_it_says_what_was_not_measured_and_what_was_random(view):
    page = view(sym.sin(sym.flatten(units(), name="flat")), "--shape=2,3", "--profile")
    assert (detail(page, "flat"), detail(page, "data")) == ("no kernel ran", "")
    (warning,) = page.see("texts('#warnings p')")
    assert warning == "measured with random values for the weights and for data"


def test_scores_colour_the_nodes_and_sort_the_table(chromium, tmp_path):
    network = chain("same", "same", "other")._network()
    _, first, second, _ = network.nodes
    scores = {"error made": {first: 0.001, second: 0.25}, "error inherited": {second: 0.001}}
    text = stages.scored_html(Subject(network, {}, {}), "a against b", scores, [])
    (path := tmp_path / "scores.html").write_text(text, "utf-8")
    page = chromium.open(path.as_uri())
    shown = [detail(page, *each) for each in (("same", 0), ("same", 1), ("other", 0))]
    assert shown == ["0.001", "0.25", "not measured"]
    fills = page.see("all('.frame').map((each) => getComputedStyle(each).fill)")
    assert fills[0] == fills[3] and len(set(fills)) == 3
    assert [row["error made"] for row in rows(page)] == ["0.25", "0.001", "", ""]


# The table


def test_the_table_sorts_adds_up_and_leads_to_the_graph(view):
    page = view(units(), "--shape=2,3", "--profile")
    times = [seconds(row["time"]) for row in rows(page) if row["time"]]
    assert len(times) == 5 and times == sorted(times, reverse=True)
    assert page.see("texts('#panel table a')")[0] == rows(page)[0]["name"]
    (total,) = rows(page, "tfoot")
    assert (total["parameters"], total["share"]) == ("36", "100.0%")

    page.click("named('thead button', 'parameters')")
    assert [row["parameters"] for row in rows(page)[:3]] == ["20", "16", "0"]
    page.click("named('thead button', 'parameters')")
    assert rows(page)[-1]["name"] == "unit2_fc"
    page.click("named('tbody a', 'unit2_fc')")
    assert selection(page) == ["unit2_fc"] and is_in_sight(page, box("unit2_fc"))

    page.choose("#rows", "modules")
    assert {row["name"]: row["parameters"] for row in rows(page)} == {"unit1": "16", "unit2": "20"}
    page.click("named('tbody a', 'unit1')")
    assert selection(page) == ["+ unit1"]


def test_an_exports_modules_group_and_label_its_nodes(view):
    nodes = []
    for at, module in enumerate(["net.0.fc", "net.0.act", "net.1.fc", "net.1.act"]):
        op, more = ("MatMul", ["w"]) if module.endswith("fc") else ("Relu", [])
        nodes.append(helper.make_node(op, [f"t{at}", *more], [f"t{at + 1}"], f"node_{op}_{at}"))
        scopes = repr(["", "net", module[:5], module, op.lower()])
        nodes[-1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    x, y = (helper.make_tensor_value_info(name, 1, [1, 2]) for name in ("t0", "t4"))
    weight = numpy_helper.from_array(np.eye(2, dtype=np.float32), "w")
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y], [weight])), "net.onnx")
    page = view("net.onnx")
    assert page.see(f"{box('node_MatMul_2')}.querySelector('.module').textContent") == "net.1.fc"
    for query in ("net.1.fc", "t3"):
        page.click("one('#overview')")
        search(page, query)
        page.press("Enter")
        assert selection(page) == ["node_MatMul_2"]
    page.click("named('#panel button', 'Collapse net.1')")
    assert page.see("texts('.name')")[:4] == ["t0", "node_MatMul_0", "node_Relu_1", "+ net.1"]


# Finding one's way


def test_a_block_collapses_to_where_the_selected_node_was(view):
    names = [f"stage{stage}_conv{number}" for stage in (2, 3) for number in range(40)]
    page = view(chain(*names, "end"))
    search(page, "stage3_conv37")
    page.press("Enter")
    before = page.middle(box("stage3_conv37"))
    page.click("named('#panel button', 'Collapse stage3')")
    assert page.middle(box("stage3")) == pytest.approx(before, abs=1)
    page.click("named('#panel button', 'Expand stage3')")
    assert page.middle(box("stage3_conv0")) == pytest.approx(before, abs=1)


def test_a_search_lists_its_matches_with_the_exact_name_first(view):
    page = view(chain("conv10", "deconv1", "a_conv1", "conv1", "end"))
    search(page, "conv1")
    assert page.see("texts('#matches a')") == ["conv1", "a_conv1", "conv10", "deconv1"]
    page.press("Enter")
    assert selection(page) == ["conv1"] and page.see("texts('#found')") == ["1 of 4"]
    page.click("named('#matches a', 'deconv1')")
    assert selection(page) == ["deconv1"]


def test_the_address_keeps_the_selection(view):
    page = view(chain(*(f"n{number}" for number in range(60)), ODD))
    for name in ("n30", "script"):
        search(page, name)
        page.press("Enter")
        page.press("Escape")
    address = page.see("location.href")
    page.see(
        "new Promise((done) => { addEventListener('popstate', () => done()); history.back() })"
    )
    assert selection(page) == ["n30"]
    page.open(address)
    assert selection(page) == [ODD] and is_in_sight(page, box(ODD))


def test_keys_pan_zoom_and_follow_links(view):
    page = view(units(), "--shape=2,3")
    before = page.middle(box("data"))
    page.press("ArrowRight")
    page.press("ArrowDown")
    after = page.middle(box("data"))
    assert after["x"] < before["x"] and after["y"] < before["y"]
    height = "one('#scene').getBoundingClientRect().height"
    whole = page.see(height)
    page.press("+")
    assert page.see(height) > 1.2 * whole
    page.press("0")
    assert page.middle(box("data")) == pytest.approx(before)

    for _ in range(3):
        page.press("ArrowDown", browser.SHIFT)
    assert selection(page) == ["unit1_relu"]
    page.see("one('#canvas').focus()")
    page.press("Tab")
    page.press("Enter")
    assert selection(page) == ["unit1_fc"]


def test_dragging_pans_and_pinching_zooms(view):
    page = view(units())
    before, height = page.middle(box("data")), "one('#scene').getBoundingClientRect().height"
    page.mouse("mousePressed", x=50, y=300)
    page.mouse("mouseMoved", x=90, y=300, buttons=1)
    page.mouse("mouseReleased", x=90, y=300)
    assert page.middle(box("data"))["x"] == pytest.approx(before["x"] + 40)
    whole = page.see(height)
    for type, reach in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", 0)):
        fingers = [{"x": 300 + side * reach, "y": 300} for side in (-1, 1) if reach]
        page.send("Input.dispatchTouchEvent", type=type, touchPoints=fingers)
    assert page.see(height) == pytest.approx(2 * whole, rel=0.01)


def test_a_narrow_window_breaks_no_number(view):
    net = sym.FullyConnected(sym.var("data"), num_hidden=123456, name="fc")
    page = view(net, "--shape=1234,4321", width=400)
    page.click(box("fc"))
    assert f"{1234 * 123456 * (2 * 4321 + 1):,}" in page.see("texts('.number')")
    assert set(page.see("all('#panel .number').map((each) => each.getClientRects().length)")) == {1}
    widths = page.see("[document.documentElement, one('#panel')].map((x) => x.scrollWidth)")
    assert max(widths) <= 400


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_theme_is_the_systems(view, theme):
    page = view(units(), theme=theme)

    def is_dark(selector, style):
        painted = f"""Object.assign(new OffscreenCanvas(1, 1).getContext('2d'),
            {{fillStyle: getComputedStyle(one({selector!r})).{style}}})"""
        read = "(c) => (c.fillRect(0, 0, 1, 1), [...c.getImageData(0, 0, 1, 1).data])"
        return colorsys.rgb_to_yiq(*page.see(f"({read})({painted})")[:3])[0] < 128

    surfaces = is_dark("body", "backgroundColor"), is_dark(".frame", "fill")
    inks = is_dark("#panel", "color"), is_dark(".name", "fill")
    assert surfaces == (theme == "dark",) * 2 and inks == (theme == "light",) * 2


def test_a_graph_with_many_sources_opens_at_its_input(view):
    others = [sym.ones(3) for _ in range(12)]
    for _ in range(14):
        others = [sym.sin(each) for each in others]
    page = view(sym.add_n(*others, sym.cos(sym.var("data"))))
    assert is_in_sight(page, box("data"))
