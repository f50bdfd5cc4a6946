"""The mesh that a hypernetwork gives directly: a sphere's triangles, mapped onto the object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import trimesh

from pointfill.errors import PointfillError
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.pipeline import CompletionOptions, ObjectCompletion, run_pipeline
from pointfill.meshing import Mesh
from pointfill.models import SPHERE_MODEL
from pointfill.models.base import Model
from pointfill.models.latent import HypernetworkModel
from pointfill.structures import Observation, Prediction

_SUBDIVISIONS = 5


class SphereMapper(Model):
    """A hypernetwork whose predicted points are the vertices of a sphere's mesh."""

    generative = True

    def __init__(self, network: Model) -> None:
        if not isinstance(network, HypernetworkModel):
            name = type(network).__name__
            raise PointfillError(
                f"a sphere mesh needs a hypernetwork such as {SPHERE_MODEL}, got {name}"
            )
        super().__init__(network.config)
        self.network, self.sphere = network, trimesh.creation.icosphere(_SUBDIVISIONS)
        self.training = False

    def predict(
        self,
        observations: Sequence[Observation],
        points: int,
        variants: int,
        temperature: float,
        seed: int,
    ) -> list[list[Prediction]]:
        network, vertices, predictions = self.network, torch.tensor(self.sphere.vertices), []
        for encoding in map(network.encode_scan, observations):
            generator = torch.Generator().manual_seed(seed)
            codes = network.draw_codes(encoding, variants, temperature, generator)
            mapped = network.map_sphere(network.generate_weights(encoding, codes), vertices)
            predictions.append([Prediction(variant) for variant in mapped.float().cpu().numpy()])
        return predictions

    def build_mesh(self, completion: ObjectCompletion) -> Mesh:
        vertices = completion.object_scan.frame.to_world(completion.prediction.points)
        return Mesh(vertices, np.array(self.sphere.faces)).orient_outward()


def sphere_meshes(
    scan: Any,
    count: int = 1,
    model: ModelLike = SPHERE_MODEL,
    *,
    temperature: float = 0.0,
    seed: int = 0,
) -> list[Mesh]:
    """Closed meshes with a sphere's topology: the best guess, or variants at a temperature."""
    options = CompletionOptions(count, temperature, seed=seed, one_object=True)
    mapper = SphereMapper(resolve_model(model))
    return [
        mapper.build_mesh(result.completions[0]) for result in run_pipeline(scan, mapper, options)
    ]
