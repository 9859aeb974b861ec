"""What a user sees in Chromium: a real TensorBoard on loopback, and the report."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from toys import PROGRAM, free_port, needs, wait_for, write_run

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.runs.tables import EPISODES

pytestmark = [needs("chromium"), pytest.mark.usefixtures("here")]
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-3d-apis"])
        yield browser.new_page(viewport={"width": 1400, "height": 1000})
        browser.close()


@pytest.fixture
def tensorboard(here):
    """Of a run that lost its steps from 300 to 600, as after a kill, and was resumed to 900."""
    assert (
        main(["train", "CartPole-v1", "--steps", "300", "--eval-every", "150", "--updates", "2", "--out", "runs/a"])
        == 0
    )
    saved = Path("runs/a/checkpoint.safetensors").read_bytes()
    assert main(["resume", "runs/a", "--steps", "600"]) == 0
    Path("runs/a/checkpoint.safetensors").write_bytes(saved)
    assert main(["resume", "runs/a", "--steps", "900"]) == 0
    port = free_port()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [PROGRAM.with_name("tensorboard"), "--logdir", "runs", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command) as process:
        try:
            wait_for(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def test_tensorboard_shows_a_resumed_run_once_with_its_settings_and_animation(page, tensorboard):
    wait_for(
        lambda: '"step": 900' in page.request.get(f"{tensorboard}/data/plugin/images/images?run=a&tag=policy").text()
    )
    ends = [episode.step for episode in EPISODES.read(Path("runs/a"))]
    for tag, steps in (("return/training", ends), ("return/evaluation", list(range(150, 901, 150)))):
        page.goto("about:blank")
        with page.expect_response(lambda response: "timeSeries" in response.url) as drawn:
            page.goto(f"{tensorboard}/?tagFilter={tag}#timeseries")
        assert [point["step"] for point in drawn.value.json()[0]["runToSeries"]["a"]] == steps
        corners = re.compile(rf"^M[^L]+(L[^L]+){{{len(steps) - 1}}}$")  # Without WebGL, a curve is an SVG path.
        expect(page.locator("scalar-card line-chart .series-view path").first).to_have_attribute("d", corners)
        expect(page.locator("scalar-card").first).to_contain_text(str(steps[-1]))
    page.screenshot(path="curves.png")

    page.goto(f"{tensorboard}/?tagFilter=policy#timeseries")
    wait_for(lambda: page.locator("image-card img").first.evaluate("image => image.naturalWidth") == 300)
    page.screenshot(path="animation.png")

    page.goto(f"{tensorboard}/#hparams")
    table = page.locator("tf-hparams-table-view")
    for text in ("CartPole-v1", "voql", "900.00", "return/evaluation"):
        expect(table).to_contain_text(text)
    page.screenshot(path="hparams.png")


def test_the_report_opens_alone_and_shows_names_as_text(page):
    name, requests = "<img src=x onerror=alert(1)> & $x$", []
    for seed in range(3):
        write_run(f"ours/{seed}", [10, 300 + 20 * seed, 500], seed=seed)
        write_run(f"other/{seed}", [10, 20, 30 + seed], seed=seed)
    alone = shutil.copy(nv.report("ours", f"{name.replace('=', ':')}=other").page, "alone.html")
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(alone).absolute().as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)") == [1100]
    expect(page.get_by_role("cell", name=name.replace("=", ":"), exact=True).first).to_be_visible()
    page.get_by_text("Every run").click()
    expect(page.get_by_role("cell", name="other/2")).to_be_visible()
