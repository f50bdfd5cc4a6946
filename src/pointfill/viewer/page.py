"""The page: each event changes one file's settings, and one worker thread renders them."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, check_count, check_range, check_seed, import_extra
from pointfill.inference.model_loading import resolve_model
from pointfill.models import DEFAULT_MODEL, list_shipped_models
from pointfill.ops.runtime import inference_context
from pointfill.viewer.completion import DisplayedCompletion
from pointfill.viewer.controls import Controls
from pointfill.viewer.downloads import make_download
from pointfill.viewer.layers import Layers
from pointfill.viewer.legend import build_legend
from pointfill.viewer.server import LOOPBACK, start_server
from pointfill.viewer.settings import NO_MODEL, RANGES, ViewerSettings
from pointfill.viewer.source import ViewOptions, read_sources
from pointfill.viewer.state import FileState, get_visible_mask
from pointfill.viewer.summary import format_size, format_status


def open_viewer(
    paths: Sequence[str | Path],
    model: str | Path = DEFAULT_MODEL,
    *,
    host: str = LOOPBACK,
    port: int = 8080,
    device: str = "cpu",
    points: int | None = None,
    temperature: float = 1.0,
    **options: Any,
) -> "Page":
    """Serve the files in the background, on `port` or the next free one, until `stop`.

    Args:
        points: The initial value of the control Added points.
        temperature: The initial value of the control Temperature.
        options: `intrinsics`, `depth_scale`, `unit`, `color`, `mask` and `max_depth` as for
            `read`; `masks`, `labels`, `workspace`, `plane` and `up` as for `complete_scene`;
            `pose`, a file or an array of poses, if the files are frames of one scene; `sensor`,
            `seed` and `one_object` as for `complete`; `faces` and `flat_base` as for
            `complete_mesh`; `coverage` and `gripper_width`, which show envelopes and grasps; and
            `merge=True` if the files are registered views of one object.
    """
    import_extra("viser", "view")
    view_options = ViewOptions(**options)
    check_seed(view_options.seed)
    check_range("temperature", temperature, *RANGES["temperature"])
    check_count("points", points or 0, 0, int(RANGES["points"][1]))
    sources = read_sources([paths] if isinstance(paths, str | Path) else paths, view_options)
    load_model = cache(lambda name: resolve_model(name, device))
    load_model(str(model))
    settings = ViewerSettings(
        str(model),
        temperature=float(temperature),
        points=points or 0,
        envelope=view_options.coverage is not None,
        grasp=view_options.gripper_width is not None,
    )
    page = Page(*start_server(host, port), [FileState(s, settings, load_model) for s in sources])
    page.wait()
    return page


class Page:
    """A running viewer. All its clients share it.

    Attributes:
        url: Its address, with the key that lets a browser in.
        shown: The displayed points, in their file's coordinates.
        status: The text of the status line.
    """

    def __init__(self, server: Any, url: str, states: list[FileState]) -> None:
        self.server, self.url, self.status = server, url, ""
        self.shown: Cloud = states[0].source.cloud
        self._states = {f"{n}. {state.source.name}": state for n, state in enumerate(states, 1)}
        self._key, self._drawn_key = next(iter(self._states)), ""
        self._worker, self._layers = ThreadPoolExecutor(1, "pointfill-viewer"), Layers(server)
        models = list(dict.fromkeys([states[0].initial_model, *list_shipped_models(), NO_MODEL]))
        self._controls = Controls(server.gui, list(self._states), models, self.act)
        self.act("file", self._key)

    def wait(self) -> None:
        """Return once all queued tasks are done."""
        self._worker.submit(lambda: None).result()

    def stop(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        self.server.stop()

    def act(self, control: str, value: Any = None, visitor: Any = None) -> None:
        """Set a control or press a button, as the client `visitor` would. It does not block."""
        if control == "file":
            self._key = value
        state = self._states[self._key]
        settings = state.settings
        if control == "download":
            self._worker.submit(
                self._run_task, partial(self._send_download, state, settings, visitor)
            )
            return
        displayed = state.get_cached_completion(settings)
        if control in state.get_disabled_reasons(settings, displayed):
            pass  # Viser disables a slider, but not the number field beside it.
        elif control == "next_variant":
            settings = settings.replace(variant=(settings.variant + 1) % (RANGES["variant"][1] + 1))
        elif control == "use_floor":
            model = state.initial_model if settings.model == NO_MODEL else settings.model
            settings = settings.replace(use_floor=not settings.use_floor, model=model)
        elif control != "file":
            settings = settings.replace(**{control: value})
        state.settings = settings = settings.replace(
            use_floor=settings.use_floor and settings.model != NO_MODEL
        )
        self._controls.show_settings(self._key, state.source.name, state.source.labels, settings)
        self._worker.submit(self._run_task, partial(self._render_page, self._key, settings))

    def _run_task(self, task: Callable[[], None]) -> None:
        try:
            with inference_context():
                task()
        except PointfillError as error:
            self._set_status(f"error: {error}")
        except Exception as error:  # Otherwise the progress bar would never stop.
            logging.getLogger(__name__).exception("the viewer failed")
            self._set_status(f"error: {error!r}")

    def _set_status(self, status: str, busy: bool = False) -> None:
        self.status = status
        self._controls.show_status(status, busy)

    def _render_page(self, key: str, settings: ViewerSettings) -> None:
        state = self._states[key]

        def is_current() -> bool:  # A dragged slider queues many tasks; only the last runs.
            return key == self._key and settings is state.settings

        def show_points(displayed: DisplayedCompletion) -> None:
            if is_current():
                self._layers.draw_points(state, settings, displayed)
                self.shown = displayed.cloud.select(get_visible_mask(displayed, settings))
                self._drawn_key = key

        def update_controls(displayed: DisplayedCompletion) -> None:
            self._controls.show_disabled_reasons(state.get_disabled_reasons(settings, displayed))
            self._controls.show_step(settings.step, len(displayed.steps))
            is_available = settings.color_mode not in state.get_unavailable_color_modes(displayed)
            color_mode = settings.color_mode if is_available else "origin"
            self._controls.set_legend(build_legend(color_mode, state.source.labels))

        if not is_current():
            return
        if state.get_cached_completion(settings) is None:
            self._set_status("working: completing", busy=True)
            self._controls.show_size("")
            if key != self._drawn_key:
                show_points(state.input_display)
        try:
            displayed = state.get_completion(settings, show_points)
        except PointfillError:
            show_points(state.input_display)
            update_controls(state.input_display)
            raise
        if not is_current():
            return
        show_points(displayed)
        update_controls(displayed)
        self._set_status("working: building meshes", busy=True)
        self._controls.show_size(format_size(state, settings, displayed))
        self._layers.draw_slow_layers(state, settings, displayed)
        self._set_status(format_status(state, settings, displayed))

    def _send_download(self, state: FileState, settings: ViewerSettings, client: Any) -> None:
        status = self.status
        self._set_status("working: writing the download", busy=True)
        client.send_file_download(*make_download(state, settings), save_immediately=True)
        self._set_status(status)
