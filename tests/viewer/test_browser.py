"""The page in a headless browser, which connects only to the viewer that is started here."""

import json
import shutil
import socket
import socketserver
import time
from contextlib import contextmanager, suppress
from io import BytesIO
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
import pytest
import trimesh
import viser
from PIL import Image
from scipy import ndimage

import pointfill
from pointfill.scene import write_scene
from pointfill.viewer import open_viewer
from pointfill.viewer.server import LOOPBACK
from pointfill.viewer.settings import RANGES
from pointfill.viewer.source import ViewOptions, read_sources

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TIMEOUT_SECONDS = 180
RECEIVES = """([url, protocol]) => new Promise(resolve => {
    const socket = new WebSocket(url, [protocol]);
    socket.onmessage = () => { resolve(true); socket.close(); };
    socket.onclose = () => resolve(false);
})"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def forward_port(port):
    """Yield another loopback port whose connections are relayed to `port`, as a tunnel does."""

    def relay(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((LOOPBACK, port)) as upstream:
                Thread(target=relay, args=(self.request, upstream), daemon=True).start()
                relay(upstream, self.request)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class BrowserClient:
    def __init__(self, tab, viewer):
        self.tab, self.viewer = tab, viewer

    def find_control(self, label):
        """The box in a control's row; a slider has one beside it."""
        row = self.tab.locator(f'label:text-is("{label}")').locator("xpath=../../..")
        return row.locator("input:not([type=hidden])").first

    def press_button(self, name):
        self.tab.get_by_role("button", name=name).dispatch_event("click")
        self.wait_for_throttle()

    def select_option(self, label, option):
        wait_until(self.find_control(label).is_enabled)
        # Events, since a real click first waits for frames, which software WebGL draws slowly.
        self.find_control(label).evaluate("box => { box.scrollIntoView(); box.click(); }")
        self.tab.get_by_role("option", name=option).dispatch_event("click")
        self.wait_for_throttle()

    def open_file(self, name):
        self.select_option("File", name)
        wait_until(lambda: self.tab.title() == f"{name} - pointfill")
        self.viewer.wait()

    def enter_number(self, label, number):
        self.find_control(label).fill(str(number))
        self.wait_for_throttle()

    def wait_for_throttle(self):
        """Of the changes within 50 ms, viser sends only the first and the last.

        A page's timers fire in order, so on its own clock this outlasts viser's however busy it is.
        """
        self.tab.evaluate("() => new Promise(resolve => setTimeout(resolve, 100))")

    def get_status(self):
        return self.tab.locator("p[role=status]").text_content()

    def wait_for_status(self, *words):
        wait_until(lambda: all(word in self.get_status() for word in words))

    def wait_until_upright(self, on_table):
        """Wait until the largest patch of color, which is the carton, is long and vertical."""

        def is_upright():
            png = self.tab.screenshot(
                clip={"x": 0, "y": 0, "width": 470, "height": 400},
                style="#overlay { display: none }",
            )
            pixels = np.array(Image.open(BytesIO(png)).convert("RGB"))
            colored, white = np.ptp(pixels, axis=2) > 40, pixels.min(axis=2) > 235
            patches, count = ndimage.label(ndimage.binary_closing(colored, iterations=2))
            if not count or (np.mean(~colored & ~white) > 0.2) != on_table:  # An earlier frame.
                return False
            largest = np.bincount(patches[patches > 0]).argmax()
            (narrow, long), axes = np.linalg.eigh(np.cov(np.nonzero(patches == largest)))
            return long > 2 * narrow and abs(axes[0, 1]) > np.cos(np.radians(10))

        wait_until(is_upright)

    def download_file(self, directory):
        with self.tab.expect_download() as event:
            self.press_button("Download")
        return self.save_download(event, directory)

    def check_box(self, label):
        self.find_control(label).evaluate("box => box.checked || box.click()")
        self.wait_for_throttle()

    def get_text(self, element_id):
        return self.tab.locator(f"#{element_id}").text_content()

    def save_download(self, event, directory):
        path = directory / event.value.suggested_filename
        event.value.save_as(path)
        return path


@pytest.fixture(scope="module")
def browser_client(files):
    from playwright.sync_api import sync_playwright

    frame = pointfill.from_depth(files / "depth.png", files.intrinsics)
    write_scene(
        files / "out", pointfill.complete_scene(frame, masks=files / "masks.png"), mesh=True
    )
    names = files.markup_name, "carton.ply", "table.pcd", "depth.png", "out/scene.ply"
    options = {"intrinsics": files.intrinsics, "masks": files / "masks.png"}
    viewer = open_viewer([files / name for name in names], port=0, **options)
    address = urlsplit(viewer.url)
    try:
        with forward_port(address.port) as port, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
            tab = browser.new_page(viewport={"width": 800, "height": 400})
            tab.set_default_timeout(1000 * TIMEOUT_SECONDS)
            # `fixedDpr` leaves a quarter of the pixels to draw in software.
            tab.goto(f"http://{LOOPBACK}:{port}{address.path}?fixedDpr=0.5")
            # Viser's notice about software rendering would lie over the clouds.
            tab.add_style_tag(content=".mantine-Notifications-root { display: none }")
            browser_client = BrowserClient(tab, viewer)
            browser_client.wait_for_status("best guess")
            yield browser_client
            browser.close()
    finally:
        viewer.stop()


def test_server_sends_nothing_to_cross_origin_page(browser_client):
    """To a browser, `localhost` and `127.0.0.1` are different sites."""
    address, other = (
        urlsplit(browser_client.viewer.url),
        browser_client.tab.context.browser.new_page(),
    )
    assert other.goto(f"http://localhost:{address.port}/").status == 403

    def receives_message(host, path):
        url = f"ws://{host}:{address.port}{path}"
        return other.evaluate(RECEIVES, [url, f"viser-v{viser.__version__}"])

    assert not receives_message("127.0.0.1", "/") and not receives_message(
        "127.0.0.1", address.path
    )
    assert receives_message("localhost", address.path)  # As the printed page does through a tunnel.
    other.close()


def test_page_escapes_file_name(browser_client, files):
    wait_until(lambda: browser_client.tab.title() == f"{files.markup_name} - pointfill")
    assert browser_client.tab.evaluate("window.hit") is None
    assert not browser_client.tab.locator("img[src=x]").count()


@pytest.mark.parametrize("name", ["table.pcd", "carton.ply", "scene.ply"])
def test_page_draws_tilted_camera_scan_upright(browser_client, name):
    browser_client.open_file(name)
    added = ~browser_client.viewer.shown.attributes["observed"]
    browser_client.wait_for_status(f" {added.sum():,} added")
    browser_client.wait_until_upright(on_table=name != "carton.ply")
    assert browser_client.find_control("Up").is_disabled() == (name != "carton.ply")


def test_floor_button_reaches_floor_or_reports_gap(browser_client, files, tmp_path):
    browser_client.open_file("carton.ply")
    browser_client.press_button("Next variant")
    browser_client.press_button("Stand it on the floor")
    browser_client.wait_for_status("variant 1, standing")
    browser_client.enter_number("Added points", 700)
    browser_client.wait_for_status("variant 1, standing", " 700 added")
    path = browser_client.download_file(tmp_path)
    assert path.name == "carton-variant-1-standing.ply"
    assert abs(files.compute_heights(pointfill.read(path).points[-700:]).min()) < 0.01

    (client,) = browser_client.viewer.server.get_clients().values()
    client.camera.position = (1.0, 2.0, 1.0)
    browser_client.select_option("Model", "mspcn")
    browser_client.viewer.wait()
    assert np.allclose(client.camera.position, (1, 2, 1), atol=0.01)
    browser_client.enter_number("Floor", 1.5)
    browser_client.wait_for_status("could not reach the floor")
    assert "standing" not in browser_client.get_status()

    forward = client.camera.look_at - client.camera.position
    to_contact = np.array([0, 0, -1.5]) - client.camera.position
    assert (
        trimesh.transformations.angle_between_vectors(forward, to_contact) < client.camera.fov / 2
    )


def test_page_keeps_settings_per_file(browser_client, files, tmp_path):
    browser_client.open_file(files.markup_name)
    browser_client.select_option("Up", "-X")
    browser_client.enter_number("Variant", 2)
    browser_client.wait_for_status("variant 2")
    chair = browser_client.viewer.shown.points

    browser_client.open_file("table.pcd")
    browser_client.wait_for_status("best guess")
    assert browser_client.find_control("Up").input_value() == "estimated"
    with browser_client.tab.expect_download() as event:
        browser_client.press_button("Next variant")
        browser_client.press_button("Download")
        browser_client.open_file(files.markup_name)
    path = browser_client.save_download(event, tmp_path)
    table = pointfill.read(files / "table.pcd").finite().points
    assert path.name == "table-variant-1.ply"
    assert np.array_equal(pointfill.read(path).points[: len(table)], table)

    browser_client.wait_for_status("variant 2")
    assert browser_client.find_control("Up").input_value() == "-X"
    assert np.array_equal(browser_client.viewer.shown.points, chair)


@pytest.mark.parametrize("name", ["depth.png", "scene.ply"])
def test_selected_object_has_size_and_counts_of_scene_json(browser_client, files, name):
    entry = json.loads((files / "out/scene.json").read_text())["objects"][1]
    browser_client.open_file(name)
    browser_client.select_option("Object", "14")
    browser_client.wait_for_status(f"{entry['scanned']:,} scanned, {entry['added']:,} added")
    size = browser_client.get_text("size")
    assert f"length {entry['box']['sides'][0]:.3g} m" in size
    assert f"volume {entry['volume']:.3g} m³" in size


def test_disabled_floor_ignores_typed_value_and_shows_reason(browser_client, tmp_path):
    browser_client.open_file("depth.png")
    browser_client.enter_number("Floor", 0.5)
    wait_until(lambda: float(browser_client.find_control("Floor").input_value()) == 0)
    browser_client.select_option("Format", "STL mesh")
    browser_client.check_box("Upright")
    assert abs(trimesh.load(browser_client.download_file(tmp_path)).bounds[0, 2]) < 0.01

    floor_box = browser_client.find_control("Floor").bounding_box()
    reasons = browser_client.tab.get_by_text("The scene has its own floor.").all()
    assert any(0 < reason.bounding_box()["y"] - floor_box["y"] < 50 for reason in reasons)


def test_page_clamps_typed_values(browser_client):
    browser_client.open_file("depth.png")
    browser_client.enter_number("Confidence", 5)
    wait_until(lambda: float(browser_client.find_control("Confidence").input_value()) == 1)
    browser_client.viewer.wait()
    assert browser_client.viewer.shown.attributes["observed"].any()
    browser_client.open_file("carton.ply")
    browser_client.enter_number("Added points", 9_999_999)
    browser_client.wait_for_status(f" {RANGES['points'][1]:,} added")
    browser_client.enter_number("Added points", 500)
    browser_client.wait_for_status(" 500 added")


def test_status_and_legend_stay_in_view_when_panel_scrolls(browser_client, files):
    browser_client.open_file(files.markup_name)
    assert browser_client.get_text("legend").split() == ["scanned", "added"]
    browser_client.select_option("Color", "confidence")
    wait_until(lambda: "confidence, 0 to 1" in browser_client.get_text("legend"))
    browser_client.find_control("Upright").evaluate("box => box.scrollIntoView()")
    assert browser_client.find_control("File").bounding_box()["y"] < 0
    is_topmost = """element => {
        const {x, y, width, height} = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    assert browser_client.tab.locator("#overlay").evaluate(is_topmost)


def test_upright_download_of_standing_chair_reopens_upright(browser_client, files, tmp_path):
    browser_client.open_file(files.markup_name)
    browser_client.select_option("Up", "+Z")
    browser_client.enter_number("Floor", 0.15)
    browser_client.press_button("Stand it on the floor")
    browser_client.check_box("Upright")
    browser_client.wait_for_status("standing")
    (source,) = read_sources([browser_client.download_file(tmp_path)], ViewOptions())
    assert source.up[2] > 0.99
