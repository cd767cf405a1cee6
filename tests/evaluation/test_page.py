import shutil

import numpy as np
import pytest

from a2dcdr.data_tools.schema import Domain
from a2dcdr.evaluation.comparison import Rival
from a2dcdr.evaluation.experiment import experiment
from a2dcdr.evaluation.findings import findings_of
from a2dcdr.evaluation.page import render
from a2dcdr.evaluation.slices import Dimension
from tests.evaluation import samples

REFUSED = {"outcome": "refused", "publish": False, "reason": "AUC 0.5 is not above chance"}
MARKUP = [
    "<script>document.title = 'ran'</script>",
    '"></svg><img src=x onerror="document.title = \'ran\'">{{ 7 * 7 }}',
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Install Chromium, and put it on PATH.")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page from a file, and sees that it asks for nothing and reports no error."""

    def open_page(html, **options):
        (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
        page, requests, errors = browser.new_page(offline=True, **options), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        assert (requests, errors) == ([path.as_uri()], [])
        return page

    return open_page


def full_page(names=samples.DOMAINS, verdict=REFUSED):
    """Every section, with `names` wherever a user's text can stand."""
    random = np.random.default_rng(0)
    ours, theirs = samples.two_models(random)
    named = Dimension(names, ours["user_id"].to_numpy() % 2)
    dimensions = samples.dimensions(ours, names) | {names[0]: named}
    findings = findings_of(
        ours, dimensions, Rival(names[1], theirs, np.ones(len(ours), bool), True)
    )
    findings["experiment"] = experiment(
        ours, [Domain(name=n, has_skips=True) for n in names], named
    )
    curves = [
        {key.replace("video", names[1]): value for key, value in epoch.items()}
        for epoch in samples.curves()
    ]
    return findings, render(findings, names, verdict, curves, samples.explanation(random))


def test_the_verdict_comes_first_and_every_section_is_drawn(opened):
    findings, html = full_page()
    page = opened(html)
    assert page.inner_text("body > :first-child h1") == "Refused by the gate"
    assert "In video, against video: the other domain helps." in page.inner_text("header")
    row = page.locator("#metrics tr", has_text="video").inner_text()
    assert f"{findings['domains']['video']['auc']:.4f}" in row
    assert page.locator("#calibration circle").count() == 20
    captions = page.locator("#training figcaption").all_inner_texts()
    assert captions == ["Validation AUC", "Click loss", "Alignment loss"]
    bars = page.locator("#contributions .shares").first.locator("span").all()
    widths = np.array([bar.bounding_box()["width"] for bar in bars])
    assert widths / widths.sum() == pytest.approx([0.2, 0.3, 0.5], abs=0.01)
    frame = page.locator("#map svg").bounding_box()
    assert page.locator("#map circle").count() == 1200
    for group in page.locator("#map g").all():
        box = group.bounding_box()
        assert frame["x"] < box["x"] < box["x"] + box["width"] < frame["x"] + frame["width"]

    day = page.locator("#slices details").nth(1)
    assert not day.locator("table").first.is_visible()
    day.locator("summary").click()
    assert day.locator("table").first.is_visible()


def test_markup_in_a_log_stays_text_even_on_a_phone(opened):
    verdict = REFUSED | {"reason": MARKUP[0]}
    page = opened(full_page(MARKUP, verdict)[1], viewport={"width": 390, "height": 800})
    assert page.locator("script, img").count() == 0
    assert page.title() == "Refused by the gate · a2dcdr"
    for section in page.locator("header, section").all():
        assert any(text in section.text_content() for text in MARKUP)
    assert page.locator("html").bounding_box()["width"] == 390
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_one_event_of_a_domain_without_skips_still_makes_a_page(opened):
    one = np.ones(1)
    table = samples.predictions([0], one, one, negative_ctr=one, rank=one, popularity_rank=11 * one)
    findings = findings_of(table, samples.dimensions(table))
    page = opened(render(findings | {"version": 3}, samples.DOMAINS))
    assert page.inner_text("header p") == "NDCG@10 1.0000 in product."
    assert page.locator("nav a").all_inner_texts() == ["Metrics", "Slices"]
    assert "nan" not in page.inner_text("body").lower()
