"""The page's panel, which shows one file's `ViewerSettings` and reports each change to them.

Names and messages go only into options and escaped HTML. Viser's Markdown is MDX,
which would run them as code.
"""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from pointfill.viewer.legend import Legend, format_legend
from pointfill.viewer.settings import (
    ALL_OBJECTS,
    COLOR_MODES,
    ESTIMATED_UP,
    FORMATS,
    RANGES,
    UP_DIRECTIONS,
    ViewerSettings,
)

_HINTS = {
    "variant": "0 is the best guess.",
    "points": f"From 0, which matches the scan's density, to {RANGES['points'][1]:,}.",
    "floor_offset": "Its distance under the scan, in scan sizes.",
    "confidence": "Hides the added points that the model is less sure of.",
    "upright": "Rotates the download to have Z up and the floor at 0.",
    "envelope": "Each object's envelope, which encloses its true surface with high probability.",
    "grasp": "Each object's best parallel-jaw grasp.",
}
_OVERLAY_STYLE = (
    "position: fixed; left: 0.8em; bottom: 0.8em; max-width: 45vw; max-height: 60vh;"
    "overflow: auto; padding: 0.4em 0.7em; font-size: 14px; color: #222; background: #fffd"
)
_REASON_STYLE = "margin: -0.2em 0.8em 0.6em; font-size: 13px; opacity: 0.75"


class Controls:
    """The controls, by the name of their setting or action."""

    def __init__(
        self, gui: Any, files: list[str], models: list[str], act: Callable[[str, Any, Any], None]
    ) -> None:
        """`act` is called with a control's name, its value and the client, once for each event."""
        gui.configure_theme(show_logo=False, show_share_button=False)
        gui.main_panel.dock_right()
        self._title = gui.add_html("")
        self._overlay = gui.add_html("")
        self._legend: Legend = []
        self._inputs: dict[str, Any] = {}
        self._reasons: dict[str, Any] = {}

        def register_input(name: str, control: Any) -> None:
            self._inputs[name], self._reasons[name] = control, gui.add_html("")

        def add_slider(name: str, label: str, step: float) -> None:
            minimum, maximum = RANGES[name]
            register_input(name, gui.add_slider(label, minimum, maximum, step, minimum))

        register_input("file", gui.add_dropdown("File", files))
        with gui.add_folder("Show"):
            register_input("label", gui.add_dropdown("Object", [ALL_OBJECTS]))
            self._size = gui.add_html("")
            for name in "scanned", "added", "solid", "envelope", "grasp":
                register_input(name, gui.add_checkbox(name.capitalize(), False))
            add_slider("confidence", "Confidence", 0.01)
            register_input("color_mode", gui.add_dropdown("Color", COLOR_MODES))
        with gui.add_folder("Completion"):
            register_input("model", gui.add_dropdown("Model", models))
            add_slider("variant", "Variant", 1)
            register_input("next_variant", gui.add_button("Next variant"))
            add_slider("temperature", "Temperature", 0.05)
            limits = dict(zip(("min", "max"), RANGES["points"], strict=True))
            register_input("points", gui.add_number("Added points", 0, step=1, **limits))
        with gui.add_folder("Standing"):
            register_input("up", gui.add_dropdown("Up", [ESTIMATED_UP, *UP_DIRECTIONS]))
            add_slider("floor_offset", "Floor", 0.01)
            register_input("use_floor", gui.add_button("Stand it on the floor"))
            add_slider("step", "Step", 1)
        with gui.add_folder("Result"):
            register_input("format", gui.add_dropdown("Format", list(FORMATS)))
            register_input("upright", gui.add_checkbox("Upright", False))
            register_input("download", gui.add_button("Download"))
        for name, control in self._inputs.items():
            subscribe = getattr(control, "on_click", None) or control.on_update
            subscribe(_make_listener(name, act))

    def show_settings(
        self, key: str, name: str, labels: Sequence[str], settings: ViewerSettings
    ) -> None:
        """Set every control from `settings`, and the tab's title from the file's `name`."""
        self._inputs["label"].options = [ALL_OBJECTS, *labels]
        for field, value in {"file": key, **vars(settings)}.items():
            if field not in ("use_floor", "step"):
                self._inputs[field].value = value
        self._inputs["use_floor"].label = (
            "Ignore the floor" if settings.use_floor else "Stand it on the floor"
        )
        # Viser cannot name the tab, but an image that fails to load can. The name stays data.
        self._title.content = (
            f'<img hidden src="data:," alt="{escape(name)} - pointfill"'
            ' onerror="document.title = this.alt">'
        )

    def show_disabled_reasons(self, reasons: dict[str, str]) -> None:
        """Disable each control that has a reason, and show the reason under it."""
        for name, control in self._inputs.items():
            control.disabled, control.hint = name in reasons, _HINTS.get(name)
            reason = escape(reasons.get(name, ""))
            self._reasons[name].content = reason and f'<p style="{_REASON_STYLE}">{reason}</p>'

    def show_step(self, step: int | None, step_count: int) -> None:
        self._inputs["step"].max = max(step_count, 1)
        self._inputs["step"].value = step_count if step is None else min(step, step_count)

    def set_legend(self, legend: Legend) -> None:
        """It is shown with the next status."""
        self._legend = legend

    def show_status(self, text: str, busy: bool = False) -> None:
        """Over the 3D view, where scrolling the panel does not move it."""
        self._overlay.content = (
            f'<div id="overlay" style="{_OVERLAY_STYLE}">'
            f'<p role="status" style="margin: 0; white-space: pre-wrap">{escape(text)}</p>'
            f"{'<progress style=width:100%></progress>' if busy else ''}"
            f'<p id="legend" style="margin: 0">{format_legend(self._legend)}</p></div>'
        )

    def show_size(self, text: str) -> None:
        style = "margin: 0 0.8em 0.6em; font-size: 13px; white-space: pre-wrap"
        self._size.content = f'<p id="size" style="{style}">{escape(text)}</p>'


def _make_listener(name: str, act: Callable[[str, Any, Any], None]) -> Callable[[Any], Any]:
    # Viser runs coroutines one by one as the messages come, and plain functions in any order.
    async def listener(event: Any) -> None:
        if event.client is not None:  # A value set from here raises an event without a client.
            act(name, event.target.value, event.client)

    return listener
