"""The page of `trace`, used in headless Chromium. Every test also fails on a console error or a request."""

import json
import re
import shutil

import numpy as np
import pytest
import traced_kernels as kernels
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tilesim import trace
from traced_kernels import traced
from workloads import WORKLOADS

from support import case_path, tilesim

playwright = pytest.importorskip(
    "playwright.sync_api", reason="the browser tests need the playwright package"
)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the browser tests need chromium on the PATH")


class Viewer:
    """What a user does with the page. Elements are addressed by row and column of their map's `shape`."""

    def __init__(self, page, frame=None):
        self.page = page
        self.find = (frame or page).locator

    def text(self, selector):
        return self.find(selector).inner_text()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def line(self):
        return self.text("#source [aria-current] .code")

    def go_to(self, code):
        self.find("#source .code", has_text=code).click()

    def program(self):
        return [int(self.find(f"[aria-label='Program {axis}']").input_value()) for axis in "xyz"]

    def choose_program(self, *coordinates):
        for axis, value in zip("xyz", coordinates, strict=False):
            self.find(f"[aria-label='Program {axis}']").fill(str(value))
            self.find(f"[aria-label='Program {axis}']").blur()

    def map(self, panel, name):
        return self.find(f"#{panel} [data-name='{name}'] canvas")

    def spot(self, canvas, index, shape):
        box = canvas.bounding_box()
        return {
            "x": (index[1] + 0.5) / shape[1] * box["width"],
            "y": (index[0] + 0.5) / shape[0] * box["height"],
        }

    def hover(self, panel, name, index, shape):
        self.map(panel, name).hover(position=self.spot(self.map(panel, name), index, shape))
        return self.text("#tip")

    def click(self, name, index, shape):
        self.map("tensors", name).click(position=self.spot(self.map("tensors", name), index, shape))
        return self.text("#element")

    def colour(self, name, index, shape):
        """The mean red, green and blue of the middle of an element."""
        pixels = self.map("tensors", name).evaluate(
            """(canvas, [[row, column], [rows, columns]]) => {
                const side = canvas.width / columns;
                const [x, y] = [(column + 0.2) * side, (row + 0.2) * canvas.height / rows];
                const inner = Math.ceil(0.6 * side);
                return [...canvas.getContext("2d").getImageData(x, y, inner, inner).data];
            }""",
            [index, shape],
        )
        return np.reshape(pixels, (-1, 4)).mean(0)[:3]


def blueness(colour):
    return colour[2] - colour[0]


def element_in(text):
    """The index and the value in "x[1, 2] = 0.5"."""
    index, value = re.match(r"\w+\[(.*?)\] = (\S+)", text).groups()
    return tuple(map(int, index.split(","))), value


@pytest.fixture(scope="module")
def tab():
    """One for all tests, as each starts a process; and a list of what goes wrong in it."""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(60_000)
        problems = []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
        yield page, problems


@pytest.fixture
def page(tab):
    page, problems = tab
    problems.clear()
    page.emulate_media(color_scheme="light")
    yield page
    assert problems == []


@pytest.fixture
def view(page, tmp_path):
    """Traces a function's launches, or the command's target, and opens the page."""

    def view(target, *words):
        path = tmp_path / "run.html"
        if callable(target):
            traced(path, target)
        else:
            done = tilesim("trace", "-o", path, target, *words)
            assert done.returncode in (0, 1), done.stderr
        page.goto(path.as_uri())
        return Viewer(page)

    return view


def test_matmul(view):
    case = load_file(case_path("matmul_f32"))
    a, b = case["before/a"].reshape(70, 200), case["before/b"].reshape(200, 90)
    viewer = view(case_path("matmul_f32"))
    assert not viewer.find("#sampling").is_visible()
    assert viewer.line().startswith("left = tl.load")
    assert viewer.find("#source [aria-current] td").all_inner_texts()[2:] == ["200 KiB ↓", "", "11%", "114 B"]

    viewer.press(".", ".")
    assert "turn 2 of 7" in viewer.text("#position")
    lit, reached, untouched = (viewer.colour("a", index, a.shape) for index in [(9, 40), (9, 100), (67, 40)])
    assert blueness(lit) > blueness(reached) + 40 > blueness(untouched) + 60
    text = viewer.hover("variables", "left", (20, 10), (64, 32))
    (row, column), value = element_in(text)
    assert np.float32(value) == a[row, 32 + column]
    assert f"from a[{row}, {32 + column}]" in text

    viewer.press("ArrowRight", "ArrowRight")
    index, value = element_in(viewer.hover("variables", "total", (5, 7), (64, 64)))
    assert float(value) == pytest.approx((a[:64, :64] @ b[:64, :64])[index], abs=1e-4)

    viewer.find("#tensors [data-name=out] canvas").click(position={"x": 2, "y": 2})
    viewer.press(*["Shift+ArrowRight"] * 9)
    index, value = element_in(viewer.text("#element"))
    assert float(value) == pytest.approx((a @ b)[index], abs=1e-4)
    viewer.find("#element button", has_text="written by program (0, 1, 0)").click()
    assert viewer.program() == [0, 1, 0]
    assert viewer.line().startswith("tl.store")
    assert f"{64 * 38:,} masked off" in viewer.text("#variables .fresh")


def test_attention(view):
    viewer = view(case_path("attention"))
    assert viewer.text("#findings").startswith("agrees")
    viewer.find("#grid canvas").click(position=viewer.spot(viewer.find("#grid canvas"), (0, 1), (1, 3)))
    assert viewer.program() == [1, 0, 0]
    viewer.go_to("tl.where")
    viewer.go_to("tl.where")
    assert "turn 2 of 2" in viewer.text("#position")
    assert "start = 64" in viewer.text("#scalars")
    assert element_in(viewer.hover("variables", "scores", (3, 50), (64, 64)))[1] == "-inf"
    assert f"{64 * 63 // 2:,} -inf" in viewer.text("#variables .fresh")
    assert np.isfinite(float(element_in(viewer.hover("variables", "peak", (0, 0), (4, 16)))[1]))

    viewer.find("[aria-label='Enlarge column']").click()
    viewer.map("variables", "column").click(position={"x": 2, "y": 2})
    viewer.press("ArrowRight", "Escape")
    assert viewer.text("#element") == "column[1] = 65"
    viewer.press("ArrowRight")
    assert viewer.map("variables", "column").bounding_box()["width"] > 400

    viewer.press("Home")
    lines = set()
    while viewer.find("#next").get_attribute("aria-disabled") == "false":
        viewer.press("ArrowRight")
        lines.add(viewer.line().split()[0])
    assert {"queries", "for", "keys", "weights", "mixed", "tl.store(out"} <= lines


def test_out_of_bounds(view):
    x, out = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    viewer = view(lambda: kernels.overrun[(2,)](x, out, 100, 4, 64))
    assert "store to out runs 4 elements past its end" in viewer.text("#findings")
    assert viewer.program() == [1, 0, 0]
    assert viewer.line().startswith("tl.store")
    assert "4 out of bounds\n24 masked off" in viewer.text("#variables .fresh")
    assert "to out + 101, out of bounds" in viewer.hover("variables", "store out", (2, 5), (4, 16))

    stored, stray, masked = (viewer.colour("out", divmod(i, 16), (8, 16)) for i in (97, 101, 120))
    assert min(np.abs(a - b).max() for a, b in [(stored, stray), (stray, masked), (stored, masked)]) > 30
    assert "out[99] = 198.0" in viewer.click("out", (6, 3), (8, 16))
    assert "past the end" in viewer.click("out", (6, 4), (8, 16))

    viewer.press("Escape", "ArrowLeft")
    assert viewer.line() == "twice = value + value"
    assert viewer.text("#source .calling .code").startswith("tl.store")
    viewer.press("[", "End")
    assert viewer.program() == [0, 0, 0]
    assert viewer.find("#variables [data-name=twice]").count() == 0
    viewer.find("#findings button").first.click()
    assert viewer.program() == [1, 0, 0]


def test_a_case_shows_where_its_recorded_results_differ(view):
    viewer = view(case_path("attention--one_row_peeks"))
    assert "all lie within out[:, :, 140, :]" in viewer.text("#findings")
    assert viewer.program() == [2, 0, 0]
    wrong, right = (viewer.colour("out", (row, 30), (192, 64)) for row in (140, 60))
    assert wrong.mean() < right.mean() - 60
    text = viewer.click("out", (140, 30), (192, 64))
    index, _ = element_in(text)
    recorded = load_file(case_path("attention--one_row_peeks"))["after/out"].reshape(1, 1, 150, 64)
    assert np.float16(re.search(r"recorded (\S+): outside", text)[1]) == recorded[index]


def test_a_failed_comparison_shows_where_the_result_is_wrong(view):
    def compare():
        out = np.zeros((24, 16), np.int32)
        kernels.tiles[(3, 2)](out, 16, 1, 8, 8, 8)
        expected = out.copy()
        expected[5, 9] = 1234
        with pytest.raises(AssertionError):
            np.testing.assert_allclose(out, expected)

    viewer = view(compare)
    assert "mismatch" in viewer.text("#findings")
    assert viewer.colour("out", (5, 9), (24, 16))[1] < viewer.colour("out", (5, 3), (24, 16))[1] - 100
    assert "the reference has 1234" in viewer.click("out", (5, 9), (24, 16))


def test_flaws_stand_out_and_the_keyboard_finds_their_writers(view):
    out = np.zeros((22, 17), np.int32, order="F")
    viewer = view(lambda: kernels.tiles[(3, 2)](out, 1, 22, 7, 9, 8))
    assert "22 never written\n32 written twice or more" in viewer.text("#tensors")
    plain, unwritten, twice = (
        viewer.colour("out", index, out.shape) for index in [(12, 12), (12, 8), (14, 12)]
    )
    assert min(np.abs(plain - unwritten).max(), np.abs(plain - twice).max()) > 30
    assert "never written" in viewer.click("out", (14, 8), out.shape)
    viewer.press("ArrowRight")
    text = viewer.text("#element")
    assert re.search(
        r"out\[14, 9\] = 14009\s+last by program \(2, 1, 0\).*\s+earlier by program \(1, 1, 0\)", text
    )
    viewer.press("Enter")
    assert viewer.program() == [2, 1, 0]


@pytest.mark.parametrize(
    "values",
    [
        np.array([0.1, -0.0, np.inf, np.nan, 1e-45, 3.4e38, 16777216, -1 / 3], np.float32),
        np.array([0.1, 65504, 6e-8, -2.5, 1 / 3, 1024, 0, 0.999], np.float16),
        np.array([0.1, 1e308, 5e-324, -1 / 3, 0, 1, 2, 2.0**-1022], np.float64),
        np.array([2**63 - 1, -(2**63), 2**53 + 1, -1, 0, 2**31, -(2**31) - 1, 5], np.int64),
        np.array([255, 0, 128, 127, 1, 2, 3, 4], np.uint8),
        np.array([True, False] * 4),
    ],
    ids=lambda values: values.dtype.name,
)
def test_values_are_exact(view, values):
    viewer = view(lambda: kernels.copy[(1,)](values, np.zeros_like(values), 8))
    viewer.map("tensors", "out").focus()
    shown = []
    for _ in values:
        viewer.press("ArrowRight")
        shown.append(element_in(viewer.text("#element"))[1])
    read = {"f": float, "b": "True".__eq__}.get(values.dtype.kind, int)
    assert np.array([read(text) for text in shown], values.dtype).tobytes() == values.tobytes()
    assert values.dtype.kind != "f" or shown[0] == "0.1"


def test_a_large_launch_says_that_it_is_sampled(view):
    viewer = view(WORKLOADS["matmul_f32"]("cuda", True)[0])
    assert re.match(r"Sampled: \d+ of 64 programs keep the values", viewer.text("#sampling"))
    text = viewer.click("out", (700, 300), (1024, 1024))
    assert "written by program (5, 2, 0)" in text
    viewer.press("Enter")
    assert "--programs 21" in viewer.text("#variables")
    viewer.choose_program(7, 7)
    assert viewer.find("#variables [data-name=total] canvas").is_visible()


def test_sampling_keeps_a_single_unwritten_element(view):
    out = np.zeros((1024, 1024), np.float32)
    viewer = view(lambda: kernels.fill_but_one[(1024,)](out, 3 * 1024 + 6, 1024))
    viewer.map("tensors", "out").focus()
    viewer.press("ArrowRight", "ArrowRight")
    assert viewer.text("#element").split("\n\n") == ["out[3, 6] = 0.0", "never written"]


@pytest.mark.parametrize("shape", [(2, 3, 4, 8), (2, 3, 333, 256)], ids=["whole", "sampled"])
def test_a_tensor_with_four_axes_is_drawn_as_labelled_panels(view, shape):
    out = np.zeros(shape, np.float32)
    hole = int(np.ravel_multi_index((1, 2, 0, 0), shape))
    viewer = view(lambda: kernels.fill_but_one[(out.size // 8,)](out, hole, 8))
    labels = viewer.find("#tensors .labels span")
    assert labels.all_inner_texts() == [str(list(index)) for index in np.ndindex(2, 3)]
    boxes = [label.bounding_box() for label in labels.all()]
    assert len({box["x"] for box in boxes}) == 3 and len({box["y"] for box in boxes}) == 2
    for index, box in zip(np.ndindex(2, 3), boxes, strict=True):
        viewer.page.mouse.click(box["x"] + 1.5, box["y"] + box["height"] + 1.5)
        viewer.press("ArrowDown", "ArrowUp")
        assert element_in(viewer.text("#element"))[0][:2] == index
    while "never written" not in viewer.text("#element"):
        viewer.press("ArrowUp" if element_in(viewer.text("#element"))[0][2] else "ArrowLeft")
        assert element_in(viewer.text("#element"))[0][:2] == (1, 2)


def test_a_long_loop_keeps_its_first_turns_and_its_last(view):
    viewer = view(lambda: kernels.running_sum[(1,)](np.ones(5000, np.float32), np.zeros(1, np.float32), 5000))
    assert "skip some steps" in viewer.text("#sampling")
    viewer.press("End", ",", "ArrowLeft")
    assert f"{2 * (5000 - 65):,} skipped · turn 5000 of 5000" in viewer.text("#position")
    assert "total = 4999.0" in viewer.text("#scalars")


def test_descriptors_and_their_edges(view):
    viewer = view(case_path("matmul_descriptor"))
    viewer.choose_program(1, 1)
    viewer.press("End")
    assert "result = descriptor of [70, 88]" in viewer.text("#scalars")
    assert f"{64 * 64 - 6 * 24:,} masked off" in viewer.text("#variables .fresh")


def test_launches_can_be_chosen(view):
    x, out = np.ones(8, np.float32), np.zeros(8, np.float32)
    viewer = view(
        lambda: [
            kernels.copy[(1,)](x, out, 8),
            kernels.overrun[(1,)](x, out, 8, 1, 16),
            kernels.copy[(0,)](x, out, 8),
        ]
    )
    assert viewer.text("h1") == "overrun"
    viewer.find("#launches").select_option(index=0)
    assert (viewer.text("h1"), viewer.text("#findings")) == ("copy", "")
    viewer.find("#launches").select_option(index=2)
    assert viewer.text("#position") == "no steps"
    assert view(lambda: None).text("h1") == "No kernel was launched"


def test_ir_without_locations_is_its_own_source(view, tmp_path):
    path = tmp_path / "ramp.ttir"
    path.write_text(
        """tt.func public @ramp(%out: !tt.ptr<i32>) {
          %index = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32>
          %base = tt.splat %out : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
          %each = tt.addptr %base, %index : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
          tt.store %each, %index : tensor<8x!tt.ptr<i32>>
          tt.return
        }"""
    )
    viewer = view(path, "--grid", "1", "--arg", "out=zeros:2x4")
    assert viewer.line().startswith("tt.store")
    assert viewer.hover("variables", "%each", (0, 6), (1, 8)) == "%each[6] = &out[1, 2]"


def test_source_and_names_stay_text(view, tmp_path):
    markup = "</script><img src=x onerror=alert(1)><!--"
    with safe_open(case_path("add"), "np") as case:
        metadata = case.metadata()
    launch = json.loads(metadata["launch"]) | {"constants": {markup: markup}, "observed_on": markup}
    sources = {
        name: text.replace("tl.load", markup) for name, text in json.loads(metadata["sources"]).items()
    }
    metadata |= {"launch": json.dumps(launch), "sources": json.dumps(sources)}
    metadata["ir"] = metadata["ir"].replace('loc("out"', f'loc("{markup}"')
    save_file(load_file(case_path("add")), tmp_path / "markup.safetensors", metadata)
    viewer = view(tmp_path / "markup.safetensors")
    assert all(markup in viewer.text(part) for part in ("#source", "#parameters", "#tensors"))
    assert viewer.find("img").count() == 0


def test_the_profile_is_beside_each_line(page, tmp_path):
    x, path = np.ones(128 * 8, np.float32), tmp_path / "run.html"
    page.goto(traced(path, lambda: kernels.column[(2,)](x, x.copy(), 8), ptx="triton").as_uri())
    viewer = Viewer(page)
    assert "128 threads, 0 bytes of shared memory" in viewer.text("#findings")
    row = viewer.find("#source tr", has_text="tl.load")
    assert row.locator("td").all_inner_texts()[-3:] == ["256", "12%", ""]


def test_light_and_dark(view, page):
    page.emulate_media(color_scheme="dark")
    viewer = view(case_path("matmul_f32"))
    dark = viewer.colour("b", (5, 80), (224, 90))
    assert viewer.find("html").get_attribute("data-theme") == "dark"
    viewer.find("#theme").click()
    assert viewer.colour("b", (5, 80), (224, 90)).mean() > dark.mean() + 60


def test_the_page_works_in_the_sandboxed_frame_of_a_notebook(page):
    x = np.ones(8, np.float32)
    with trace() as result:
        kernels.copy[(1,)](x, x.copy(), 8)
    page.goto("about:blank")
    page.set_content(f'<div style="width: 760px">{result._repr_html_()}</div>')
    viewer = Viewer(page, page.frame_locator("iframe"))
    viewer.find("#next").click()
    assert viewer.line().startswith("tl.store")
    assert "written by program (0, 0, 0)" in viewer.click("out", (0, 3), (1, 8))
