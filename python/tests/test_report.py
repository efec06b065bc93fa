"""The page of `hbltile report`, in Chromium."""

import json
import os
import shutil
import subprocess

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MATMUL = ("C[i,j] = A[i,k] * B[k,j]", "i,j,k=1024")
LONG = "Long" * 60
MIXED = f"""size i, j, k = 200; size a, b, c, d, e, f = 6
    skewed: C[i+j,k] += A[i+k,j] * B[j+k,i]
    triangle: S[i,j] = G[i,k] * G[j,k] where j <= i
    T[a,b,c,d,e,f] = U[f,e,d,c,b,a] * u[a]
    size {LONG} = 9; {LONG}[{LONG},i] = {LONG}2[i,{LONG}] + 1"""
FLAGS = [
    "--headless",
    "--no-sandbox",  # which root and most containers lack; the pages are our own
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    programs = shutil.which("chromium"), shutil.which("chromedriver")
    assert all(programs), "./dev pytest installs Chromium and its driver"
    options.binary_location = programs[0]
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


@pytest.fixture
def report(browser, tmp_path):
    """Opens a program's page, and gives its JSON. The page may load nothing, and cause no complaint."""

    def show(*arguments, width=1280):
        page = tmp_path / "report.html"
        command = [os.path.join(os.environ["HBLTILE_BUILD"], "hbltile"), "report", *arguments, "-o", page, "--json"]
        done = subprocess.run([*command, "--peak", "1e12", "--bandwidth", "1e10"], check=True, capture_output=True)
        metrics = dict(width=width, height=900, deviceScaleFactor=1, mobile=False)
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        browser.get(page.as_uri())
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.get_log("browser") == []
        return json.loads(done.stdout)

    return show


def shown(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
    return browser.execute_script(script, selector)


def texts(browser, selector):
    return [element.text for element in shown(browser, selector)]


def size(text):
    number, unit = text.split()
    return float(number) * 1024 ** ["B", "KiB", "MiB", "GiB"].index(unit)


def centre(element):
    box = element.rect
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_one_nest_has_every_part(browser, report):
    (level,) = report(*MATMUL, "--cache", "32KiB")["nests"][0]["levels"]
    bound, traffic, flops, exponent = texts(browser, ".card b")
    assert 0.999 * level["lower_bound_bytes"] <= size(bound) <= level["lower_bound_bytes"]
    assert size(traffic) == pytest.approx(level["traffic_bytes"], rel=1e-3)
    assert (flops, exponent) == ("2.15 Gflop", "3/2")
    moved = [size(text) for text in texts(browser, ".arrays tr[class] td:not(.bar)")]
    assert moved == [array[key] for array in level["arrays"].values() for key in ("load_bytes", "store_bytes")]
    assert "for i0 in [0, 1024) by" in texts(browser, ".loops")[0]
    assert f"at least {level['lower_bound_bytes']} bytes" in texts(browser, ".proof")[0]
    assert "bandwidth is the limit: the arithmetic takes 2.15 ms" in " ".join(texts(browser, ".roofline")[0].split())
    assert not shown(browser, "#summary")


def test_marks_are_where_the_axes_say(browser, report):
    nest = report(*MATMUL, "--cache", "32KiB", "--sweep", "1KiB..32KiB")["nests"][0]
    ticks = {tick.text: centre(tick)[0] for tick in shown(browser, ".curve text:not(.end)")}
    bounds, best = ([centre(dot) for dot in shown(browser, f".curve circle.{kind}")] for kind in ("bound", "best"))
    assert [x for x, _ in bounds] == pytest.approx([ticks[f"{2**k} KiB"] for k in range(6)], abs=1)
    assert all(below[1] >= above[1] for below, above in zip(bounds, best, strict=True))
    ticks = {tick.text: centre(tick)[0] for tick in shown(browser, ".roofline text:not(.end)")}
    decades = (centre(shown(browser, ".roofline circle.ours")[0])[0] - ticks["10"]) / (ticks["100"] - ticks["10"])
    assert 10 * 10**decades == pytest.approx(nest["flops"] / nest["levels"][0]["traffic_bytes"], rel=0.03)


def test_the_tile_is_drawn_to_scale_and_inside_the_domain(browser, report):
    answer = report("C[i,j] = A[i,k] * A[j,k] where j <= i", "i,j,k=400", "--cache", "32KiB")
    rows, columns = (loop["step"] for loop in answer["nests"][0]["loops"][:2])
    face, held, reached = (shown(browser, f".face {part}")[0] for part in ("svg", ".held", ".reached"))
    assert held.rect["height"] / face.rect["height"] == pytest.approx(rows / 400, abs=0.01)
    assert held.rect["width"] / face.rect["width"] == pytest.approx(columns / 400, abs=0.01)
    inside = "return [[20, 180], [180, 20]].map(([x, y]) => arguments[0].isPointInFill({x, y}))"
    assert browser.execute_script(inside, reached) == [True, False]


def test_mouse_and_keys_choose_the_level(browser, report):
    levels = report(*MATMUL, "--cache", "4KiB,1MiB")["nests"][0]["levels"]

    def expect(level):
        assert size(texts(browser, ".card b")[0]) == pytest.approx(level["lower_bound_bytes"], rel=1e-3)
        assert [len(shown(browser, part)) for part in (".cards", ".roofline", ".pictures", ".arrays")] == [1] * 4

    expect(levels[1])
    shown(browser, "label")[0].click()
    expect(levels[0])
    browser.switch_to.active_element.send_keys(Keys.ARROW_RIGHT)
    expect(levels[1])


def test_a_network_opens_with_a_summary_that_leads_to_each_layer(browser, report, root):
    nests = report(root / "examples/resnet50.hbl", "--dtype", "i8", "--cache", "64KiB", "--sweep", "16K..1M")["nests"]
    assert shown(browser, "section")[0].get_attribute("id") == "summary"
    assert texts(browser, ".nests a") == [nest["name"] for nest in nests]
    total = sum(nest["levels"][0]["traffic_bytes"] for nest in nests)
    assert size(texts(browser, "#summary .card b")[2]) == pytest.approx(total, rel=1e-3)
    assert len(shown(browser, "#summary .roofline circle")) == sum("equal_to" not in nest for nest in nests)
    browser.find_element(By.LINK_TEXT, nests[40]["name"]).click()
    section = browser.find_element(By.CSS_SELECTOR, ":target")
    first = nests[nests[40].get("equal_to", 40)]
    assert section.find_element(By.TAG_NAME, "h2").text.startswith(first["name"])
    assert 0 <= browser.execute_script("return arguments[0].getBoundingClientRect().top", section) < 100


def test_a_program_opens_with_its_fused_traffic_and_its_groups(browser, report):
    layers = "H[n,f] = X[n,e] * U[e,f]; G[n,f] = tanh(H[n,f]); Y[n,e] = G[n,f] * V[f,e]"
    level = report(layers, "n=2048", "e=16", "f=512", "--cache", "4KiB,256KiB")["program"]["levels"][1]
    shown(browser, "label")[1].click()
    bound, fused, unfused, _ = texts(browser, "#summary .card b")
    assert size(bound) <= size(fused) == pytest.approx(level["traffic_bytes"], rel=1e-3)
    assert f"move {size(unfused) / size(fused):.1f} times as much" in texts(browser, "#summary .curve")[0]
    assert texts(browser, ".dataflow tspan") == ["H", "G", "Y"]
    assert [len(shown(browser, f".dataflow {part}")) for part in (".group", ".arc.best", ".arc.yours")] == [1, 2, 0]


@pytest.mark.parametrize("width", [320, 700, 1600])
def test_nothing_sticks_out(browser, report, width):
    report(MIXED, "--cache", "4KiB,64KiB", "--title", LONG, width=width)
    script = """for (const nest of document.querySelectorAll('.nest')) nest.style.contentVisibility = 'visible';
        const outside = (inner, outer) => [...document.querySelectorAll(inner)].filter(e => {
            const box = e.getBoundingClientRect(), around = e.parentElement.closest(outer).getBoundingClientRect();
            const isDrawn = e.checkVisibility() && box.width > 0;  // in an SVG, hidden labels count as visible
            return isDrawn && (box.left < around.left - 1 || box.right > around.right + 1);
        }).map(e => e.outerHTML.slice(0, 80));
        return [document.documentElement.scrollWidth - innerWidth,
            outside('figure, .card, .chart, section pre, section .scroll', 'section'),
            outside('.face svg, figcaption', 'figure'), outside('.chart text, .chart circle', 'svg')]"""
    overflow, *escapes = browser.execute_script(script)
    assert overflow <= 0 and escapes == [[], [], []]


def test_what_users_write_stays_text(browser, report, tmp_path):
    words = "<i class=user>a &amp; 'b' \"c\"</title> 100%s é"
    program = f"# </pre>{words}\r\nscript: style[i] = (A[i,b] <b[i]) where b<i\r\n"
    path = tmp_path / (words.replace("/", "") + ".hbl")
    path.write_bytes(b"\xef\xbb\xbf" + program.encode())
    report(path, "i,b=50", "--cache", "1KiB")
    assert texts(browser, "h1") == [path.name]
    assert browser.find_element(By.CSS_SELECTOR, "footer details pre").get_attribute("textContent").split("\n") == (
        program.split("\r\n")
    )
    assert "(A[i,b] < b[i])" in texts(browser, ".statement")[0]
    report(path, "i,b=50", "--cache", "1KiB", "--title", words.encode() + b"\xff\x1b")
    assert browser.title == f"{words}\ufffd\ufffd · hbltile"
    assert not browser.find_elements(By.CSS_SELECTOR, ".user, script")
