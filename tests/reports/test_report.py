import shutil

from images import QUICK, save, stripe_array, write_classes

import homelearn


def test_the_report_opens_offline_and_shows_names_as_text(browser, tmp_path):
    root = write_classes(tmp_path / "data", 8, classes=("<b>bold", "$x^", "plain"))
    shutil.copy(root / "plain" / "plain00.png", root / "plain" / "<script>.png")
    (root / "<img src=x>.png").write_bytes(b"")
    run = homelearn.train(root, tmp_path / "run", **QUICK)

    page = browser.new_context(offline=True, viewport={"width": 360, "height": 700}).new_page()
    problems = []
    requests = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(run.report_file.as_uri())
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    text = page.inner_text("body")
    scripts = page.locator("script").count()
    page_width = page.evaluate("document.documentElement.scrollWidth")

    assert (problems, scripts, page_width) == ([], 0, 360)
    assert [url for url in requests if not url.startswith("data:")] == [run.report_file.as_uri()]
    assert len(widths) > 50
    assert all(widths)
    for name in (
        "plain/<script>.png",
        "<b>bold",
        "<img src=x>.png: the file is empty",
        "Cluster 0",
        "by class",
    ):
        assert name in text


def test_an_unfinished_run_and_one_whose_data_is_gone_get_a_report(cli, tmp_path):
    for index, image in enumerate(stripe_array(24)):
        save(tmp_path / "data" / f"{index}.png", image)
    stopped = homelearn.train(tmp_path / "data", tmp_path / "stopped", max_time=0, **QUICK)
    finished = homelearn.train(tmp_path / "data", tmp_path / "finished", **QUICK)
    page = finished.report_file.read_text()
    finished.report_file.unlink()
    shutil.rmtree(tmp_path / "data")
    assert cli("report", stopped.path)[0] == cli("report", finished.path)[0] == 0
    assert "unfinished, at step 1 of 4" in stopped.report_file.read_text()
    assert finished.report_file.read_text() == page
