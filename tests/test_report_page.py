"""report.html of a real run, in a real browser."""

import json
import shlex

import pytest
from browsing import CHROMIUM, DRIVER, Page, open_browser
from reported import NAME, REFUSED_CELL, SHOWN, TARGET_FILE, WRONG_CELL, run_beside_gloo
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from stored_runs import command

from collcheck.render.matrix import LEGEND

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")


@pytest.fixture(scope="module")
def run(module_collcheck):
    return run_beside_gloo(module_collcheck)


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def page(run, browser):
    page = Page(browser)
    page.open((run.folder / "report.html").as_uri())
    yield page
    assert browser.get_log("browser") == []


def test_the_verdict_and_the_caveats_come_first(page):
    assert page.texts("h1") == ["Fail"]
    assert page.texts(".caveat") == [f"Warning on {NAME}: Not yet run on hardware"]
    assert "narrowed" in page.find(".gaps").text
    assert page.find(".caveat").location["y"] < page.find("#capabilities").location["y"]
    assert page.texts("h2") == [
        *("Capabilities", "Results", "Where the targets differ", "Findings", "Support matrix"),
        *("Behaviours", "Environment", "Cells"),
    ]
    assert "Now passes: Fixed long ago." in page.find(".stale").text
    assert "reduce_others" in page.find("#behaviours").text


def test_findings_come_the_core_first_with_evidence_and_a_command(page):
    assert page.texts(".finding[open] .badge") == ["error", "wrong"]
    assert page.texts(".finding[open] .headline") == [
        "A core call is refused: int32 MAX in all_reduce the core",
        "Precision is lost: float64 in all_reduce everyday use",
    ]
    dtypes = page.texts(".finding.wrong [data-axis=dtype] div")
    assert dtypes[0] == "Affected: float64"
    assert dtypes[-1].startswith("Not tried: int8, int64")
    assert "expected" in page.find(".finding.wrong pre").text
    words = shlex.split(page.find(".finding.error .command").text)
    assert words[:5] == ["collcheck", "repro", REFUSED_CELL, "--target", TARGET_FILE]
    page.find(".finding.wrong summary a").click()
    assert f"{NAME}: {WRONG_CELL}" in page.lists("3 of 26")


def test_markup_from_a_backend_or_a_target_stays_text(page):
    assert SHOWN in page.find(".finding.error pre").text
    assert f"Bytes are added. {SHOWN}" in page.texts(".finding .title")
    assert SHOWN in page.texts(".cell.error pre")[0]
    assert page.texts("img, [href^=javascript], [src], link:not([href^=data])") == []
    assert page.browser.title == f"collcheck: gloo, {NAME}: fail"


def test_the_matrix_needs_no_colour_and_leads_to_its_cells(page):
    assert len({sign for sign, _ in LEGEND.values()}) == len(LEGEND)
    sums = page.texts(".matrix a[href*='collective=all_reduce&'][href$=SUM]")
    assert sums == ["K", "·", "✓", "✓", "K", "·", "✓", "✕"]  # bool, int16, int32, float64; twice
    page.find(".matrix .fail a").click()
    assert page.lists("1 of 26") == [f"{NAME}: {WRONG_CELL}"]
    assert page.browser.execute_script("return listed.getBoundingClientRect().top < innerHeight")


def test_a_difference_leads_to_the_cells_of_both_targets(page):
    page.find("#differences a").click()
    assert {f"gloo: {WRONG_CELL}", f"{NAME}: {WRONG_CELL}"} <= set(page.lists("6 of 26"))


def test_filters_and_search_narrow_the_list_and_survive_a_reload(page):
    Select(page.find("[name=state]")).select_by_value("unsupported")
    assert all("/int16/" in cell for cell in page.lists("6 of 26"))
    page.find("[name=search]").send_keys("invalid SCALAR /min/")
    listed = page.lists("2 of 26")
    page.open(page.browser.current_url)
    assert page.lists("2 of 26") == listed


def test_a_cell_has_a_link(page):
    page.open(page.find(".cell.error a").get_attribute("href"))
    assert page.lists("1 of 26") == [f"{NAME}: {REFUSED_CELL}"]
    assert "collcheck repro" in page.find(".cell .command").text


def test_printing_unfolds_the_findings(page):
    page.send("beforeprint")
    assert page.texts(".finding:not([open])") == []
    page.send("afterprint")
    assert len(page.texts(".finding:not([open])")) == 2


def test_a_large_run_is_listed_a_page_at_a_time(run, page, collcheck, tmp_path):
    results = [
        result | {"id": f"copy{copy}/{result['id']}"}
        for copy in range(200)
        for result in run.report["results"]
    ]
    (tmp_path / "large.json").write_text(json.dumps(run.report | {"results": results}))
    assert collcheck("report", "large.json").status == 0
    page.open((tmp_path / "report.html").as_uri())
    assert len(page.lists("5,200 of 5,200")) == 100
    assert page.browser.execute_script("return document.querySelectorAll('*').length") < 4000
    page.find("#more").click()
    assert len(page.lists("5,200")) == 200
    assert page.texts("#shown") == ["The first 200 of 5,200 cells are shown."]
    page.find("[name=search]").send_keys("copy199/")
    assert len(page.lists("26 of 5,200")) == 26

    page.open((tmp_path / "report.html").as_uri() + "#state=known")
    assert len(page.lists("400 of 5,200")) == 100
    page.send("beforeprint")
    assert len(page.lists("400 of 5,200")) == 400
    page.send("afterprint")
    assert len(page.lists("400 of 5,200")) == 100


def test_a_link_to_cells_moves_the_keyboard_focus(page):
    page.find(".counts .unsupported").send_keys(Keys.ENTER)
    page.lists("3 of 26")
    assert page.browser.switch_to.active_element == page.find("#tally")
    page.find(".matrix .fail a").send_keys(Keys.ENTER)
    page.lists("1 of 26")
    assert page.browser.switch_to.active_element == page.find(".cell summary")


def test_a_findings_filter_shows_and_ends_when_the_form_changes(page):
    page.find(".finding.wrong summary a").click()
    page.lists("3 of 26")
    assert "Precision is lost" in page.find("#within").text
    Select(page.find("[name=dtype]")).select_by_value("int16")
    assert all("/int16/" in cell for cell in page.lists("3 of 26"))
    assert not page.find("#within").is_displayed()
    page.find(".finding.wrong summary a").send_keys(Keys.ENTER)
    page.wait_for(lambda: page.find("#within").is_displayed())
    page.find("#leave").click()
    page.lists("13 of 26")


@pytest.mark.parametrize("plus", ["+", "%2B"])
def test_a_cell_with_a_plus_in_its_id_has_a_link(run, page, tmp_path, plus):
    text = json.dumps(run.report).replace(WRONG_CELL, "crossings/all_reduce/layout+op/ranks=3")
    (tmp_path / "plus.json").write_text(text)
    assert command("report", tmp_path / "plus.json").status == 0
    address = (tmp_path / "report.html").as_uri()
    page.open(f"{address}#cell=crossings/all_reduce/layout{plus}op/ranks=3")
    page.lists("2 of 26")


def test_a_command_is_copied(page):
    page.find(".finding.error .copy").click()
    page.wait_for(lambda: page.find(".finding.error .copy").text == "Copied")
    page.find("[name=search]").send_keys(Keys.CONTROL, "v")
    pasted = page.find("[name=search]").get_attribute("value")
    assert [pasted] == page.texts(".finding.error .command")


def test_the_page_fits_a_phone(page):
    with page.on_a_phone():
        page.send("beforeprint")  # unfolds everything
        assert page.overflow() == 0
        assert page.find(".cell code").size["width"] > 280
        assert page.overflow(".panels .scroll") == 0


def test_the_dark_theme_is_for_screens_only(page):
    with page.in_the_dark("screen"):
        assert (
            page.brightness("body", "backgroundColor") < 40 < 200 < page.brightness("h2", "color")
        )
    with page.in_the_dark("print"):
        assert page.brightness("h2", "color") < 60


@pytest.fixture
def grid(run, page, tmp_path):
    """gloo against the stand-in. Copies of each cell make lists that are long enough to fold."""
    for name, target in (("good", "gloo"), ("bad", NAME)):
        report = json.loads(json.dumps(run.report))
        report["results"] = [
            result | {"id": result["id"].replace("/", "/" + "a+b/" * depth, 1), "target": "gloo"}
            for result in report["results"]
            for depth in range(5)
            if result["target"] == target
        ]
        (tmp_path / f"{name}.json").write_text(json.dumps(report))
    command("diff", tmp_path / "good.json", tmp_path / "bad.json", "--html", tmp_path / "grid.html")
    page.open((tmp_path / "grid.html").as_uri())
    return page


def test_the_grid_finds_a_whole_cell_id(grid):
    cell = WRONG_CELL.replace("/", "/a+b/", 1)
    grid.find("#search").send_keys(cell)
    for _ in ("typed", "reloaded"):
        grid.wait_for(lambda: grid.texts("#tally")[0].startswith("1 cell "))
        assert grid.texts(".searched:not([hidden]) .matches") == [cell, cell]
        assert "wrong" in grid.find(".changes .searched:not([hidden])").text
        grid.open(grid.browser.current_url)


def test_the_grid_prints_its_lists_and_fits_a_phone(grid):
    assert grid.texts(".products details:not([open])")
    grid.send("beforeprint")
    assert grid.texts("details:not([open])") == []
    with grid.on_a_phone():
        assert grid.overflow() == grid.overflow(".card") == 0
