import pytest
from images import write_classes
from tabs import Tab, new_window

import homelearn


@pytest.fixture
def images(tmp_path):
    """42 of three kinds, as `across/across00.png` and so on."""
    return write_classes(tmp_path / "images", 14, seed=3)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def serve(run, table):
    """Starts a page on `table`, for images or a file of embeddings."""
    pages = []

    def start(data, run=run):
        given = (data, None) if data.is_file() else (run, data)
        pages.append(homelearn.label(*given, table, browser=False, wait=False))
        return pages[-1]

    yield start
    for page in pages:
        page.stop()


@pytest.fixture
def open_tab(browser):
    """No tab may have an error in its scripts, or load anything from elsewhere."""
    window, tabs = new_window(browser), []

    def open_one(page, view="images"):
        tabs.append(Tab(window, page.address, view))
        return tabs[-1]

    yield open_one
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def tab(open_tab, serve, images):
    return open_tab(serve(images))
