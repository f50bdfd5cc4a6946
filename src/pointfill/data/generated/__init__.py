"""Procedural shape generators, for thin and curved objects that mesh collections lack."""

from collections.abc import Mapping

import numpy as np

from pointfill.data.generated import (
    aircraft,
    appliances,
    chairs,
    containers,
    figures,
    garden,
    generic,
    lighting,
    motorcycles,
    packaging,
    plants,
    ships,
    staircases,
    storage,
    tables,
    tools,
    upholstery,
    vehicles,
)
from pointfill.data.generated.sampler import ParameterSampler

REVISION = 4
"""Increment when a generator changes, so that `prepare` regenerates its shapes."""

TABLETOP_GENERATORS = {
    "package": (packaging.generate_package, 18),
    "carton": (containers.generate_carton, 4),
    "can": (containers.generate_can, 10),
    "tin": (packaging.generate_tin, 5),
    "jar": (packaging.generate_jar, 6),
    "bottle": (containers.generate_bottle, 5),
    "flask": (packaging.generate_flask, 8),
    "pouch": (packaging.generate_pouch, 2),
    "mug": (containers.generate_mug, 5),
    "bowl": (containers.generate_bowl, 5),
    "pot": (packaging.generate_pot, 7),
    "fruit": (packaging.generate_fruit, 5),
    "fitting": (packaging.generate_fitting, 7),
    "shoe": (packaging.generate_shoe, 2),
    "power-tool": (tools.generate_power_tool, 5),
    "hand-tool": (tools.generate_hand_tool, 3),
    "pliers": (tools.generate_pliers, 3),
    "animal": (figures.generate_animal, 10),
    "figure": (figures.generate_figure, 7),
    "lump": (figures.generate_lump, 3),
}
"""The generator and the relative frequency of each kind of shape that fits on a table."""
_GENERATORS = TABLETOP_GENERATORS | {
    "chair": (chairs.generate_dining_chair, 14),
    "windsor-chair": (chairs.generate_windsor_chair, 2),
    "shell-chair": (chairs.generate_shell_chair, 5),
    "tube-chair": (chairs.generate_tube_chair, 4),
    "office-chair": (chairs.generate_task_chair, 5),
    "bar-stool": (chairs.generate_bar_stool, 3),
    "folding-chair": (garden.generate_folding_chair, 2),
    "deck-chair": (garden.generate_deck_chair, 2),
    "lounger": (garden.generate_lounger, 1),
    "garden-chair": (garden.generate_garden_chair, 2),
    "park-bench": (garden.generate_park_bench, 2),
    "picnic-table": (garden.generate_picnic_table, 2),
    "sofa": (upholstery.generate_couch, 5),
    "armchair": (upholstery.generate_armchair, 3),
    "tub-chair": (upholstery.generate_tub_chair, 2),
    "easy-chair": (upholstery.generate_easy_chair, 2),
    "bed": (upholstery.generate_bedstead, 3),
    "table": (tables.generate_dining_table, 11),
    "coffee-table": (tables.generate_coffee_table, 7),
    "round-table": (tables.generate_round_table, 4),
    "desk": (tables.generate_desk, 6),
    "workbench": (tables.generate_workbench, 2),
    "shelves": (storage.generate_bookcase, 5),
    "wardrobe": (storage.generate_wardrobe, 2),
    "dresser": (storage.generate_dresser, 3),
    "tv-unit": (storage.generate_tv_unit, 3),
    "rack": (storage.generate_rack, 3),
    "counter": (storage.generate_counter, 2),
    "floor-lamp": (lighting.generate_floor_lamp, 2),
    "table-lamp": (lighting.generate_table_lamp, 1),
    "desk-lamp": (lighting.generate_desk_lamp, 2),
    "ceiling-lamp": (lighting.generate_ceiling_lamp, 1),
    "cooker": (appliances.generate_stove, 1),
    "white-goods": (appliances.generate_appliance, 1),
    "wood-stove": (appliances.generate_wood_stove, 1),
    "screen": (appliances.generate_screen, 1),
    "wheelie-bin": (containers.generate_wheelie_bin, 3),
    "bin": (containers.generate_waste_bin, 2),
    "vessel": (containers.generate_vessel, 1),
    "plant": (plants.generate_houseplant, 3),
    "staircase": (staircases.generate_staircase, 2),
    "cycle": (vehicles.generate_cycle, 2),
    "car": (vehicles.generate_car, 2),
    "airplane": (aircraft.generate_airliner, 3),
    "fighter": (aircraft.generate_fighter, 2),
    "propeller-plane": (aircraft.generate_propeller_plane, 2),
    "helicopter": (aircraft.generate_helicopter, 1),
    "ship": (ships.generate_ship, 3),
    "sailing-boat": (ships.generate_sailing_boat, 1),
    "scooter": (motorcycles.generate_scooter, 2),
    "motorcycle": (motorcycles.generate_motorcycle, 2),
}
GENERIC_GENERATORS = {
    "revolution": (generic.generate_revolution, 6),
    "extrusion": (generic.generate_extrusion, 3),
    "assembly": (generic.generate_assembly, 10),
    "sculpture": (generic.generate_sculpture, 7),
}
"""The same for shapes of no particular category. Each kind is a category of the dataset."""


def _interleave_kinds(generators: Mapping[str, tuple[object, int]]) -> list[str]:
    """Return each kind, repeated according to its frequency."""
    return [
        kind
        for repeat in range(max(frequency for _, frequency in generators.values()))
        for kind, (_, frequency) in generators.items()
        if repeat < frequency
    ]


KINDS, GENERIC_KINDS = _interleave_kinds(_GENERATORS), _interleave_kinds(GENERIC_GENERATORS)


def generate_shape(kind: str, rng: np.random.Generator) -> np.ndarray:
    """Return the (T, 3, 3) triangles of a random shape of `KINDS` or `GENERIC_KINDS`, with Y up."""
    generate, _ = _GENERATORS.get(kind) or GENERIC_GENERATORS[kind]
    return generate(ParameterSampler(rng))
