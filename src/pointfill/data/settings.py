"""The settings that turn a prepared shape into a partial scan."""

from dataclasses import dataclass, field, fields

from pointfill.errors import check_range

SMALL_CATEGORY = "tabletop"
"""The category of the generated shapes that fit on a table."""
UNLISTED_CATEGORIES = "*"
"""The key of the weight that all categories without their own key divide among them."""


@dataclass(frozen=True, kw_only=True)
class ViewSettings:
    """Settings of the scan simulator. The numbers are fractions from 0 to 1, unless stated.

    Attributes:
        scenes: Samples of an object in clutter, with a depth camera's errors. The other samples
            are lone scans, which the settings from `plane_cuts` to `noise` describe.
        surroundings: Scenes that include their depth images and their support plane.
        piles: Scenes of a small object in which it lies tilted in a pile.
        totes: Scenes of a small object in which it is in a tote; tripled for piles.
        shelves: Single-view scenes of a small object in which it is in a shelf compartment.
        flying_pixels: Depth images of scenes that interpolate across depth edges.
        plane_cuts: Lone scans that are one side of a random plane.
        varied_cuts: Also cut off 15 to 60% of the surface, not only half, and often from below.
        bottom_cuts: Lone scans of the surface without its lowest 15 to 60% by height. They take
            precedence over the other kinds.
        bottom_crops: Views that lose their lowest 15 to 50% by height.
        complete: Lone scans that show the complete surface.
        occluded: Views with a part hidden by an occluder.
        lidar: Views made of sparse scan lines.
        merged: Views merged from several sensor positions.
        rough: Views with a real sensor's errors: noisy and eroded edges, holes, dropout at
            grazing angles, quantization, warping, outliers, and a base removed with the floor.
        sparse: Views subsampled unevenly to between 250 and 3,000 points.
        noise: Multiplies the sensor's noise, by up to 10.
        stretch: The maximum relative scaling of each axis of a shape.
        mirror: Shapes that are mirrored.
        yaw: Rotate each shape about its vertical axis. Only the `dataset` frame shows it.
        balance: 0 samples every shape equally often, and 1 every category.
        category_weights: Each category's relative frequency among lone scans, in place of
            `balance`. The unlisted categories together get the weight of `*`, by default 1.
        scene_category_weights: The same among scenes.
        small_categories: The categories whose shapes fit on a table.
    """

    scenes: float = 0.0
    surroundings: float = 0.75
    piles: float = 0.0
    totes: float = 0.0
    shelves: float = 0.0
    flying_pixels: float = 0.0
    plane_cuts: float = 0.0
    varied_cuts: bool = False
    bottom_cuts: float = 0.0
    bottom_crops: float = 0.0
    complete: float = 0.0
    occluded: float = 0.25
    lidar: float = 0.05
    merged: float = 0.08
    rough: float = 0.3
    sparse: float = 0.0
    noise: float = 1.0
    stretch: float = 0.3
    mirror: float = 0.5
    yaw: bool = False
    balance: float = 0.4
    category_weights: dict[str, float] = field(default_factory=dict, hash=False)
    scene_category_weights: dict[str, float] = field(default_factory=dict, hash=False)
    small_categories: tuple[str, ...] = (SMALL_CATEGORY,)

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = f"views.{setting.name}", getattr(self, setting.name)
            if setting.type is float:
                check_range(name, value, 0, 10 if setting.name == "noise" else 1)
            elif isinstance(value, dict):
                for category, weight in value.items():
                    check_range(f"{name}.{category}", weight, 0, 1_000_000)
