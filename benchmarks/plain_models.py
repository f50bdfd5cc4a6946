"""The two papers written directly in PyTorch, on the weights of pointfill's models.

Every layer runs densely under autograd, global features are tiled, Chamfer uses a full distance
matrix, and target networks run one by one. The tests compare the models' values and gradients with
these, and the `models` group times both.
"""

from itertools import starmap

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, linear, pad, softplus

from pointfill.models.hyperpocket.prior import sample_prior
from pointfill.models.layers.box import compute_box_sides, encode_box_sides
from pointfill.models.layers.mlp import encode_fourier_features
from pointfill.models.layers.pointnet import MIN_ATTENTION_WEIGHT


def apply_mlp(mlp, values):
    for layer in mlp.layers[:-1]:
        values = torch.relu(layer(values))
    return mlp.layers[-1](values)


def compute_squared_distances(a, b):
    return a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :] - 2 * a @ b.mT


def chamfer_sum(a, b):
    """HyperPocket's CD, for batches."""
    squared = compute_squared_distances(a, b)
    return squared.min(2).values.sum(1) + squared.min(1).values.sum(1)


def chamfer_mean(predictions, truths, config, recall_weight=0.0):
    """MSPCN's Eq. 2 for each cloud, with the knee of the small presets."""
    # One cloud's matrix takes 1 GB at the paper's size.
    chunk_size = max(1, 2**28 // (predictions.shape[1] * truths.shape[1]))
    pairs = zip(predictions.split(chunk_size), truths.split(chunk_size), strict=True)
    minima = [(s.min(2).values, s.min(1).values) for s in starmap(compute_squared_distances, pairs)]
    to_truth, to_prediction = (
        torch.cat(parts).clamp_min(1e-12).sqrt() for parts in zip(*minima, strict=True)
    )
    if knee := config.knee:
        size = (truths.amax(1) - truths.amin(1)).amax(1, keepdim=True)
        to_truth = knee * (to_truth / size / knee).log1p()
        to_prediction = (
            knee * (to_prediction / size / knee).log1p() + recall_weight * to_prediction / size
        )
    return config.precision_weight * to_truth.mean(1) + to_prediction.mean(1)


def compute_box_inputs(config, scan):
    """The (B, 1, 3) units of the small presets, and their encoding for the decoder."""
    if not config.box_units:
        return 1, []
    sides = compute_box_sides(scan)
    return sides[:, None], [encode_box_sides(sides)]


def encode_hyperpocket(encoder, points):
    values = apply_mlp(encoder.shared, encode_fourier_features(points, encoder.octaves))
    return apply_mlp(encoder.head, encoder.norm(values.max(1).values))


def decode_hyperpocket(model, z, priors):
    hyper = model.hypernetwork
    completions = []
    thetas = hyper.bias + hyper.scale * (apply_mlp(hyper.trunk, z) @ hyper.heads)
    for theta, values in zip(thetas, priors, strict=True):
        parts = iter(theta.split(model.target.sizes))
        for index, shape in enumerate(model.target.shapes):
            values = torch.relu(values) if index else values
            values = values @ next(parts).view(shape) + next(parts)
        completions.append(values)
    return torch.stack(completions)


def compute_hyperpocket_loss(model, batch):
    """The objective at the end of training."""
    config, size = model.config, len(batch["scan"])
    if zero_latent_count := int(config.best_guesses * size):
        order = batch["cut"].argsort(stable=True)
        batch = {name: values[order] for name, values in batch.items()}
    units, box_features = compute_box_inputs(config, batch["scan"])
    z_e = encode_hyperpocket(model.scan_encoder, batch["scan"] / units)
    missing = (batch["missing"] / units)[zero_latent_count:]
    mean, log_std = encode_hyperpocket(model.missing_encoder, missing).chunk(2, 1)
    z_m = pad(mean + log_std.exp() * torch.randn_like(mean), (0, 0, zero_latent_count, 0))
    priors = sample_prior(config, size, config.output_points, device=z_e.device).to(z_e)
    z = torch.cat([*box_features, z_e, config.code_gain * z_m], 1)
    completions = units * decode_hyperpocket(model, z, priors)
    nats = (mean.square() + (2 * log_std).exp() - 1) / 2 - log_std
    kl = nats.mean(0).clamp_min(config.free_bits).sum()
    if config.knee:
        recall_weight = completions.new_full((size, 1), config.reach)
        recall_weight[:zero_latent_count] = config.zero_latent_recall_weight
        chamfer = chamfer_mean(completions, batch["whole"], config, recall_weight).mean()
    else:
        chamfer = chamfer_sum(completions, batch["whole"]).sum()
    return config.chamfer_weight * chamfer + config.kl_weight * kl


def sample_hyperpocket_variants(model, scan, points, variants, generator=None):
    """One forward pass over a batch that holds the (N, 3) scan `variants` times."""
    z_e = encode_hyperpocket(model.scan_encoder, scan.repeat(variants, 1, 1))
    z_m = torch.randn(variants, model.code_size, generator=generator).to(z_e)
    priors = sample_prior(model.config, 1, points, generator=generator).to(z_e)
    return decode_hyperpocket(model, torch.cat([z_e, z_m], 1), priors.repeat(variants, 1, 1))


def apply_conditioned_mlp(layers, parts):
    """One layer over the concatenated parts, whose weights the model keeps as several."""
    weight = torch.cat([layer.weight for layer in layers], 1)
    (bias,) = (layer.bias for layer in layers if layer.bias is not None)
    return torch.relu(linear(torch.cat(parts, -1), weight, bias))


def tile_feature(feature, count):
    return feature[:, None].expand(-1, count, -1)


def compute_attention(unit, points, features):
    group = unit.aggregate
    squared, indices = compute_squared_distances(points, points).topk(
        group.neighbor_count, largest=False
    )
    indices = torch.where(squared <= group.radius**2, indices, indices[..., :1])
    cloud_indices = torch.arange(len(points), device=points.device)[:, None, None]
    offsets = (points[cloud_indices, indices] - points[:, :, None]) / group.radius
    local = apply_conditioned_mlp(
        [group.feature_projection, group.offset_projection],
        [features[cloud_indices, indices], offsets],
    )
    return apply_mlp(unit.score, local.max(2).values)


def encode_mspcn(encoder, scan, units):
    """The global feature, and the attention's logits."""
    features, logits = (
        apply_mlp(encoder.pointnet1, encode_fourier_features(scan / units, encoder.octaves)),
        None,
    )
    second, pooled = encoder.pointnet2, tile_feature(features.max(1).values, scan.shape[1])
    values = apply_mlp(
        second.mlp,
        apply_conditioned_mlp(
            [second.point_projection, second.global_projection], [features, pooled]
        ),
    )
    if encoder.attention is not None:
        logits = compute_attention(encoder.attention, scan, features)
        values = values * (softplus(logits) + MIN_ATTENTION_WEIGHT)
    return encoder.norm(values.max(1).values), logits


def run_mspcn(model, scan):
    """Each stage's points, and the attention's logits."""
    (units, box_features), first = compute_box_inputs(model.config, scan), model.first_stage
    feature, logits = encode_mspcn(model.encoder, scan, units)
    feature = torch.cat([*box_features, feature], 1)
    points = apply_mlp(first.mlp, feature).view(len(scan), -1, 3)
    stages = [first.sphere + first.blur @ points if first.smooth else points]
    for unit in model.units:
        parents = stages[-1].repeat_interleave(len(unit.grid), 1)
        grid = unit.grid.repeat(len(scan), stages[-1].shape[1], 1)
        values = apply_conditioned_mlp(
            [unit.grid_projection, unit.fold.point_projection, unit.fold.global_projection],
            [
                grid,
                encode_fourier_features(parents, unit.octaves),
                tile_feature(feature, parents.shape[1]),
            ],
        )
        stages.append(
            parents + unit.span * unit.offset(torch.relu(apply_mlp(unit.fold.mlp, values)))
        )
    return [units * points for points in stages], logits


def compute_mspcn_loss(model, batch):
    """Eq. 7, once every stage is released."""
    config, (stages, logits) = model.config, run_mspcn(model, batch["scan"])
    loss = sum(
        n * chamfer_mean(points, batch.get(f"critical{n}", batch["whole"]), config).mean()
        for n, points in enumerate(stages, 1)
    )
    if config.noise_weight:
        noise = binary_cross_entropy_with_logits(logits[..., 0], batch["is_inlier"].to(logits))
        loss = loss + config.noise_weight * noise
    return loss
