"""The HTML page, in Chromium."""

from dataclasses import replace

import pytest

from kernelbite.mutants.model.report import Report

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed: pip install playwright").expect

VIEWS = ("mutants", "source", "tests", "matrix", "run")


def ids(page, within="#view-mutants"):
    """The last two digits of each mutant shown."""
    return " ".join(page.locator(f"{within} [data-id]").evaluate_all("all => all.map(n => n.dataset.id.slice(-2))"))


def visit(page, view):
    page.click(f"[data-view={view}]")
    expect(page.locator(f"[data-view={view}]")).to_have_attribute("aria-current", "true")
    return page.locator(f"#view-{view}")


def test_the_score_the_findings_and_survivors_first(show, report):
    advised = [replace(one, cure="Vary `<n>`") if one.mutant.id == "0000000b" else one for one in report.outcomes]
    page = show(replace(report, outcomes=advised))
    expect(page.locator("#causes b code")).to_have_text("<n>")
    expect(page.locator("[data-id='0000000b'] dd").filter(has_text="Vary").locator("code")).to_have_text("<n>")
    expect(page.locator("#score")).to_have_text("50%")
    expect(page.locator("#status")).to_have_text("Failed")
    expect(page.locator("#counts")).to_contain_text("2 survived")
    expect(page.locator("#findings li")).to_have_text(report.findings)
    assert ids(page).startswith("0b 0d 0c 11")
    card = page.locator("[data-id='0000000d']")
    expect(card.locator(".diff code")).to_have_text([f"for (int k = 0; k {op} window; k++)" for op in ("<", "<=")])
    card.get_by_role("button", name="Copy").click()
    expect(card.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "kernelbite mutate tests --only 0000000d"


def test_filters_combine_and_survive_a_reload(show, report):
    page = show(report)
    page.select_option("#verdict", "missed")
    assert ids(page) == "0b 0d 0c"
    page.select_option("#kernel", "mean")
    assert ids(page) == "0d 0c"
    page.select_option("#operator", "bounds")
    page.reload()
    assert ids(page) == "0c"
    page.fill("#text", "nowhere")
    expect(page.locator("#view-mutants")).to_have_text("No mutant matches the filters.")
    page.click("#reset")
    expect(page.locator("#shown")).to_have_text("11 of 11")
    page.keyboard.press("/")
    page.keyboard.type("INVALID read")
    assert ids(page) == "0f"


def test_a_line_is_marked_by_its_worst_verdict_and_opens_by_keyboard(show, report):
    page = show(report)
    page.get_by_role("link", name="kernels/mean.cl:4").press("Enter")
    expect(page.locator(".line > code")).to_have_text(report.files["kernels/mean.cl"].splitlines())
    assert ids(page, "#view-source") == "0c 11"
    expect(page.locator(".line button")).to_have_text(["=1", "–1", "∅2", "~1", "✕2", "!2", "✓1"])
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Line 6: 1 survived, 1 timeout")).to_be_focused()
    page.keyboard.press("Space")
    assert ids(page, "#view-source") == "0d 10"
    page.select_option("#operator", "epsilon")
    expect(page.locator(".marked")).to_have_attribute("data-line", "8")
    page.go_back()
    expect(page.locator("#view-mutants")).to_be_visible()


def test_tests_show_their_bites_and_lead_to_their_mutants(show, report):
    page = show(report, "#view=tests")
    tests = page.locator("#view-tests")
    expect(tests.locator(".badge")).to_have_text(
        ["epsilon 1/1", "comparison 0/1 LOST", "bounds 0/1 (1 not run)", "toothless"]
    )
    assert [cell.strip() for cell in tests.locator("td").all_inner_texts()[1:5]] == ["9", "2", "1", "1 ulp"]
    tests.get_by_role("link", name="0000000d").click()
    expect(page.locator("#view-mutants .card")).to_have_attribute("data-id", "0000000d")
    visit(page, "tests").get_by_role("link", name="test_shape").click()
    expect(page.locator("#view-mutants .card")).to_have_attribute("data-id", "0000000b")


def test_the_matrix_tells_four_states_apart(show, report):
    page = show(report, "#view=matrix")
    expect(page.locator("#grid thead code")).to_have_text(["TestMean::test_bits", "test_close", "test_shape"])
    for name, cells in {
        "0000000a": ["●", "○", ""],  # One of test_bits's two cases failed.
        "0000000b": ["", "", "○"],
        "0000000c": ["", "", ""],
        "0000000e": ["●", "●", ""],
        "00000010": ["–", "–", ""],  # One of them passed, and the other never ended.
    }.items():
        expect(page.locator(f"tr[data-id='{name}'] td[aria-label]")).to_have_text(cells)
    page.click("tr[data-id='0000000a'] button")
    expect(page.locator("#grid .card")).to_contain_text("differs at bar 3")


def test_a_large_run_is_shown_a_page_at_a_time(show, large):
    page = show(large)
    expect(page.locator(".card.bad")).to_have_count(100)
    page.get_by_text("Show 50 more of 50").click()
    expect(page.locator(".card.bad")).to_have_count(150)
    visit(page, "matrix")
    page.click("#next")
    expect(page.locator("#rows")).to_have_text("Mutants 101–200 of 1,500, reached by 10 of 40 tests")
    page.select_option("#verdict", "survived")
    expect(page.locator("#rows")).to_have_text("Mutants 1–100 of 150, reached by 30 of 40 tests")
    expect(page.locator("#grid .cell-p")).to_have_count(1000)


def test_text_stays_text(show, make_hostile):
    markup = "</script><!--<script>\"'><img src=x onerror=alert(1)><u>{{7*7}}&amp;"
    page = show(make_hostile(markup + "\x1b\x00\u202e\udcff"))
    for view in VIEWS:
        shown = visit(page, view)
        if view in ("source", "matrix"):
            shown.locator("[aria-expanded]").first.click()
        expect(shown).to_contain_text(markup + r"\x1b\x00\u202e\udcff")
        assert page.locator("img, u").count() == 0
    assert page.locator("script").count() == 2


def test_the_policy_stops_a_script_that_is_not_ours(show, report, complaints):
    page = show(report, tamper=lambda html: html.replace("</body>", "<script>window.ran = 1</script>"))
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in complaints.pop()


def test_an_empty_report_and_a_mangled_address(show):
    page = show(Report("opencl:0", [], [], {}), "#view=constructor&test=9&file=-1&page=x")
    expect(page.locator("#status")).to_have_text("Could not judge")
    expect(page.locator("#view-mutants")).to_have_text("There are no mutants.")
    for view in VIEWS:
        expect(visit(page, view)).to_be_visible()


def test_light_dark_and_narrow(show, report):
    page = show(report)

    def dark():
        return int(page.evaluate(r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]")) < 128

    assert not dark()
    page.emulate_media(color_scheme="dark")
    assert dark()
    page.click("#theme")
    assert not dark()
    page.set_viewport_size({"width": 380, "height": 800})
    for view in VIEWS:
        visit(page, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, view
