"""One file's state: its source, its settings and its cached completion.

This module does not depend on the page. Each method takes the settings, so that a queued task,
such as a download, is not affected by later changes to the controls.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from pointfill.drawing.colors import get_cloud_colors
from pointfill.inference.pipeline import (
    CompletionOptions,
    ObjectCompletion,
    complete_scenes,
    prepare_layout,
    prepare_scene,
)
from pointfill.models.base import Model
from pointfill.scene.result import Scene, SceneObject
from pointfill.viewer.completion import DisplayedCompletion
from pointfill.viewer.display_frame import DisplayFrame
from pointfill.viewer.floor_adaptation import adapt_to_floor
from pointfill.viewer.settings import (
    ALL_OBJECTS,
    ESTIMATED_UP,
    NO_MODEL,
    UP_DIRECTIONS,
    ViewerSettings,
)
from pointfill.viewer.source import Source

type StepCallback = Callable[[DisplayedCompletion], None]


class FileState:
    def __init__(
        self, source: Source, settings: ViewerSettings, load_model: Callable[[str], Model]
    ) -> None:
        self.source, self._load_model, self.initial_model = source, load_model, settings.model
        self.settings = settings.replace(model=NO_MODEL) if source.has_added_points else settings
        self.input_display = DisplayedCompletion(
            source.cloud, source.object_indices, source.options, saved_objects=source.saved_objects
        )
        self.get_display_frame = cache(
            lambda up: DisplayFrame.from_source(
                source, source.up if up == ESTIMATED_UP else UP_DIRECTIONS[up]
            )
        )
        self._cache: dict[object, DisplayedCompletion] = {}

    def get_cached_completion(self, settings: ViewerSettings) -> DisplayedCompletion | None:
        """The final completion for `settings`, if it needs no work. Any thread may call this."""
        if settings.model == NO_MODEL:
            return self.input_display
        return self._cache.get(settings.completion_key)

    def get_completion(
        self, settings: ViewerSettings, callback: StepCallback | None = None
    ) -> DisplayedCompletion:
        """The model's completion of the file. `callback` receives the steps of a floor search."""
        outcome = self.get_cached_completion(settings)
        if outcome is None:
            outcome = self._complete_source(settings, callback)
            self._cache = {settings.completion_key: outcome}
        if settings.step is None or settings.step >= len(outcome.steps):
            return outcome
        if settings.step not in self._cache:
            step = self._display_step(settings, settings.step, outcome.steps[settings.step]())
            self._cache[settings.step] = replace(step, steps=outcome.steps)
        return self._cache[settings.step]

    def get_object_index(self, settings: ViewerSettings) -> int | None:
        """The selected object's index, or None if all objects of a scene are selected."""
        if self.source.layout is None:
            return 0
        return None if settings.label == ALL_OBJECTS else self.source.labels.index(settings.label)

    def get_disabled_reasons(
        self, settings: ViewerSettings, displayed: DisplayedCompletion | None = None
    ) -> dict[str, str]:
        """Why a control does not apply, by its name. The first rule that holds gives the reason.

        Without `displayed`, the rules that depend on the completion are left out.
        """
        has_model, is_scene = settings.model != NO_MODEL, self.source.layout is not None
        is_generative = has_model and self._load_model(settings.model).generative
        floor_controls = "floor_offset use_floor step"
        rules = [
            (not has_model, "variant next_variant temperature points", "No model is selected."),
            (not is_generative, "variant next_variant temperature", "This model has no variants."),
            (not settings.variant, "temperature", "The best guess has no temperature."),
            (self.source.floor is not None, f"up {floor_controls}", "The scene has its own floor."),
            (is_scene, floor_controls, "A floor applies only to a single object."),
            (not is_scene, "label", "The file holds one object."),
            (not is_scene, "envelope grasp", "The file is not a scene."),
            (self.source.cloud.unit is None, "grasp", "The unit is unknown; give --unit."),
        ]
        if displayed is not None:
            is_incomplete, is_mesh = not displayed.is_complete, settings.format.endswith("mesh")
            is_empty = not (settings.scanned or settings.added or is_incomplete)
            layers = "scanned added solid envelope grasp confidence"
            rules += [
                (not displayed.steps, "step", "There was no search to replay."),
                (is_incomplete, layers, "Nothing is completed."),
                (not displayed.has_envelopes, "envelope", "None is saved; select a model."),
                (not displayed.has_grasps, "grasp", "None is saved; select a model."),
                (displayed.confidence is None, "confidence", "The points have no confidence."),
                (is_mesh and is_incomplete, "download", "A mesh needs a completion."),
                (not is_mesh and is_empty, "download", "No points are shown."),
            ]
        applicable = [(names, reason) for condition, names, reason in rules if condition]
        return {name: reason for names, reason in applicable[::-1] for name in names.split()}

    def get_unavailable_color_modes(self, displayed: DisplayedCompletion) -> dict[str, str]:
        """Why a color mode does not apply, by its name."""
        rules = [
            (displayed.confidence is None, "confidence", "the added points have no confidence"),
            (
                get_cloud_colors(self.source.cloud) is None,
                "scan colors",
                "the scan has no colors",
            ),
        ]
        return {name: reason for condition, name, reason in rules if condition}

    def _get_completion_options(self, settings: ViewerSettings) -> CompletionOptions:
        """Variant n is what `complete --variants 1 --seed n` gives."""
        options, is_variant = self.source.options, self._is_variant(settings)
        return CompletionOptions(
            temperature=settings.temperature if is_variant else 0.0,
            points=settings.points or None,
            seed=options.seed + is_variant * settings.variant,
            one_object=options.one_object,
        )

    def _is_variant(self, settings: ViewerSettings) -> bool:
        return settings.variant > 0 and self._load_model(settings.model).generative

    def _get_tags(self, settings: ViewerSettings) -> tuple[str, ...]:
        return (f"variant {settings.variant}" if self._is_variant(settings) else "best guess",)

    def _complete_source(
        self, settings: ViewerSettings, callback: StepCallback | None
    ) -> DisplayedCompletion:
        source, model = self.source, self._load_model(settings.model)
        options = self._get_completion_options(settings)
        if source.layout is None and settings.use_floor:
            return self._complete_on_floor(settings, callback)
        if (layout := source.layout) is None:
            prepared = prepare_scene(source.views, model, options)
        else:
            prepared = prepare_layout(layout, model)
        ((result,),) = complete_scenes([prepared], model, options)
        object_indices, scene = np.zeros(len(result.cloud), int), None
        if layout is not None:
            pairs = zip(result.clouds, layout.segments, strict=True)
            added = [len(cloud) - len(segment.indices) for cloud, segment in pairs]
            scanned = source.object_indices[~self.input_display.added]
            object_indices = np.concatenate([scanned, np.arange(len(added)).repeat(added)])
            up = None if layout.floor is None else layout.floor[:3]
            objects = [
                SceneObject(segment, completion, up, options.seed)
                for segment, completion in zip(layout.segments, result.completions, strict=True)
            ]
            scene = Scene(layout, objects, model)
        tags = self._get_tags(settings)
        return DisplayedCompletion(
            result.cloud, object_indices, source.options, tags, result.completions, scene=scene
        )

    def _complete_on_floor(
        self, settings: ViewerSettings, callback: StepCallback | None
    ) -> DisplayedCompletion:
        def show_step(index: int, completion: ObjectCompletion) -> None:
            if callback:
                callback(self._display_step(settings, index, completion))

        floor = self.get_display_frame(settings.up).get_floor_plane(settings.floor_offset)
        model, options = self._load_model(settings.model), self._get_completion_options(settings)
        adaptation = adapt_to_floor(
            model, self.source.views, floor, options, callback and show_step
        )
        displayed = replace(
            self._display_object(settings, adaptation.completion), steps=adaptation.steps
        )
        if adaptation.has_contact:
            return replace(displayed, tags=(*displayed.tags, "standing"))
        status_message = f"It could not reach the floor: it ends {adaptation.gap:.3g} above."
        return replace(displayed, status_message=status_message)

    def _display_step(
        self, settings: ViewerSettings, index: int, completion: ObjectCompletion
    ) -> DisplayedCompletion:
        return replace(self._display_object(settings, completion), tags=(f"step {index}",))

    def _display_object(
        self, settings: ViewerSettings, completion: ObjectCompletion
    ) -> DisplayedCompletion:
        options = self._get_completion_options(settings)
        cloud = completion.build_cloud(options.points, options.seed)
        object_indices = np.zeros(len(cloud), int)
        return DisplayedCompletion(
            cloud, object_indices, self.source.options, self._get_tags(settings), [completion]
        )


def get_visible_mask(displayed: DisplayedCompletion, settings: ViewerSettings) -> np.ndarray:
    """(N,) mask of the points that pass the checkboxes and the confidence threshold."""
    if not displayed.is_complete:
        return np.ones(len(displayed.cloud), bool)
    shown = np.where(displayed.added, settings.added, settings.scanned)
    confidence = displayed.confidence
    return shown if confidence is None else shown & (confidence >= settings.confidence)
