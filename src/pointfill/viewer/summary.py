"""The texts of the status line and of the field Size."""

from pointfill.errors import PointfillError
from pointfill.meshing.properties import compute_mass_properties
from pointfill.viewer.completion import DisplayedCompletion
from pointfill.viewer.settings import ViewerSettings
from pointfill.viewer.state import FileState, get_visible_mask


def format_status(
    state: FileState, settings: ViewerSettings, displayed: DisplayedCompletion
) -> str:
    """The counts of the selected objects' visible points, and what could not be done."""
    visible, tags = get_visible_mask(displayed, settings), list(displayed.tags or ["the file"])
    index, layout = state.get_object_index(settings), state.source.layout
    if layout and index is not None:
        visible = visible & (displayed.object_indices == index)
        tags.append(f"object {settings.label}")
    scanned_count, added_count = ((visible & m).sum() for m in (~displayed.added, displayed.added))
    lines = [f"{', '.join(tags)}: {scanned_count:,} scanned, {added_count:,} added"]
    if reason := state.get_unavailable_color_modes(displayed).get(settings.color_mode):
        lines.append(f"Colored by origin, since {reason}.")
    if layout:
        lines += [f"Object {label} is not completed: {reason}." for label, reason in layout.skipped]
    if settings.grasp and "grasp" not in state.get_disabled_reasons(settings, displayed):
        pairs = zip(state.source.labels, displayed.grasps, strict=True)
        lines += [
            f"Object {label} has no grasp: {each.reason}." for label, each in pairs if not each
        ]
    return "\n".join(filter(None, [*lines, displayed.status_message]))


def format_size(state: FileState, settings: ViewerSettings, displayed: DisplayedCompletion) -> str:
    """The selected object's length, width, height and volume, with their unit."""
    if (index := state.get_object_index(settings)) is None:
        return f"objects: {len(state.source.labels)}"
    box = displayed.get_box(index, state.get_display_frame(settings.up).frame.axes[2])
    unit = displayed.cloud.unit or "units"
    sides = zip(("length", "width", "height"), box.sides, strict=True)
    lines = [f"{name} {side:.3g} {unit}" for name, side in sides]
    if displayed.is_complete:
        try:
            volume = compute_mass_properties(displayed.get_solid(index))[0]
            lines.append(f"volume {volume:.3g} {unit}³")
        except PointfillError as error:
            lines.append(f"no volume: {error}")
    return "\n".join(lines)
