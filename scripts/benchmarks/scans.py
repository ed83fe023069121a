"""The shipped models on measured scans and on anatomy that they have not seen."""

import math
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from drip_odl.operators import fan_beam, limited_angle
from PIL import Image, ImageDraw, ImageFont
from skimage.filters import threshold_otsu
from torch import Tensor
from torch.nn import functional

from benchmarks.commands import command_cost
from benchmarks.timing import Row, data_folder
from drip_odl import load, reconstruct_scan, tv, wrap
from drip_odl.images.dataset import evenly_spaced, load_images
from drip_odl.images.metrics import psnr
from drip_odl.images.phantoms import phantoms
from drip_odl.images.simulate import measure
from drip_odl.reports.baselines import best_value

_DISC_TARGETS = {90: 0.98, 60: 0.96, 30: 0.93}
_STARTS_DEG = (0, 95, 200, 265)


def _correlation(image: Tensor, truth: np.ndarray) -> float:
    """Matthews', after Otsu's threshold."""
    values = image.numpy().ravel()
    return float(np.corrcoef(values > threshold_otsu(values), truth.ravel())[0, 1])


def disc_rows() -> Iterator[Row]:
    folder, model = data_folder() / "htc2022", load("htc2022")
    for arc_deg, target in _DISC_TARGETS.items():
        scores, fitting = np.zeros((4, len(_STARTS_DEG))), 0
        for disc, start in np.ndindex(scores.shape):
            stem = f"htc2022_t{'abcd'[disc]}_full"
            kept: dict[str, Any] = {"keep_arc_deg": arc_deg, "keep_from_deg": _STARTS_DEG[start]}
            result = reconstruct_scan(folder / f"{stem}.mat", model, **kept)
            truth = scipy.io.loadmat(folder / f"{stem}_recon_fbp_seg.mat")["reconFullFbpSeg"]
            scores[disc, start] = _correlation(result.image, truth)
            fitting += int(result.report["fits"])
        found = f"{scores.mean():.3f} {scores.mean(1).round(3)}, {fitting} of 16 fit"
        met = float(scores.mean()) >= target
        yield Row(f"Discs ta–td at {arc_deg}°, MCC", found, f"{target}", met)


def lettered_disc_rows() -> Iterator[Row]:
    """Holes of a kind that training never draws, with a scanner's hardening and noise."""
    random, model, pixel = np.random.default_rng(0), load("htc2022"), 0.14832
    geometry: dict[str, Any] = {"source_distance": 410.66, "detector_distance": 143.08}
    for arc_deg in _DISC_TARGETS:
        scores = []
        for text in ("EHS KZ", "2 47 5", "LUV TY"):
            picture = Image.new("F", (512, 512))
            pen, font = ImageDraw.Draw(picture), ImageFont.load_default(130)
            pen.circle((258, 253), 235, 1)
            pen.text(
                (256, 256), text.replace(" ", "\n"), 0, font, "mm", 0, "center", stroke_width=5
            )
            truth = np.array(picture.rotate(random.uniform(0, 360))) > 0.5
            ray = fan_beam(512, 2 * arc_deg, arc_deg, pixel_size=pixel, bins=560, **geometry)
            lengths = wrap(ray)(truth).numpy()
            values = (
                0.042 * lengths - 0.00014 * lengths**2 + random.normal(0.015, 0.007, lengths.shape)
            )
            with tempfile.TemporaryDirectory() as folder:
                np.save(path := Path(folder, "scan.npy"), values)
                sizes: dict[str, Any] = {
                    "bin_size": 0.2,
                    "field_of_view": 512 * pixel,
                    "axis_bin": 279.5,
                }
                result = reconstruct_scan(path, model, arc_deg=arc_deg, **geometry, **sizes)
            scores.append(_correlation(result.image, truth))
        yield Row(f"Simulated discs with letters at {arc_deg}°, MCC", f"{np.mean(scores):.3f}")


def tooth_rows(size: int) -> Iterator[Row]:
    """TV's weight is tuned on the very slice that is scored."""
    path = data_folder() / "tooth.h5"
    reference = reconstruct_scan(path, slices=1, size=size, method="fbp").image
    axis = torch.arange(size) - (size - 1) / 2
    seen = torch.hypot(axis, axis[:, None]) < 290 / 640 * size

    def score(finer: int = 1, **options: Any) -> float:
        image = reconstruct_scan(path, slices=1, size=finer * size, **options).image
        image = functional.avg_pool2d(image, finer)
        return float(psnr(image[:, seen], reference[:, seen], float(reference.max())))

    def tuned(finer: int, cut: dict[str, Any]) -> float:
        variation = cache(lambda weight: score(finer, method="tv", tv_weight=weight, **cut))
        return variation(best_value(variation, 0.1))

    yield Row(f"The whole tooth scan at {size}², against its FBP", f"{score():.2f} dB")
    for name, cut in {"120°": {"keep_arc_deg": 120}, "30 views": {"keep_views": 30}}.items():
        ours = score(**cut)
        for finer in (1, 2) if 2 * size <= 640 else (1,):  # the model uses the finer grid too
            theirs = tuned(finer, cut)
            what = f"Tooth at {size}², cut to {name}, over TV from {finer * size}²"
            found = f"{ours:.2f} dB against {theirs:.2f}: {ours - theirs:+.2f}"
            yield Row(what, found, "2 dB", ours - theirs >= 2)


def chest_rows() -> Iterator[Row]:
    """The first half of the slices tunes TV, and the second is scored."""
    model = load("ct")
    for name, operator, level in (
        ("128², 25 views", limited_angle(128, 25), 0.01),
        ("128², 90 views", limited_angle(128, 90), 0.03),
        ("128², 60 views over 120°", limited_angle(128, 60, 120), 0.01),
        ("100², 33 views over 55°", limited_angle(100, 33, 55), 0.05),
        ("72², 9 views", limited_angle(72, 9), 0.1),
        ("120², fan, 40 views over 360°", fan_beam(120, 40), 0.02),
        ("88², 45 views of 48 bins", limited_angle(88, 45, bins=48), 0.02),
    ):
        A = wrap(operator)
        rows, columns = A.domain_shape
        images = load_images(data_folder() / "chest_slices.npz", (rows, columns), training=False)

        def quality(truth: Tensor, factor: float | None, A=A, level=level) -> float:  # type: ignore[no-untyped-def]
            data, sigma = measure(A, truth, level, torch.Generator().manual_seed(0))
            result = tv(A, data, factor * sigma) if factor else model.reconstruct(A, data)
            return float(psnr(result.image, truth).mean())

        val = evenly_spaced(images.val, 4)
        factor = best_value(lambda f, val=val: quality(val, f), 4 * A.gain * level**0.3)  # type: ignore[misc]
        ours, theirs = (quality(evenly_spaced(images.test, 16), f) for f in (None, factor))
        found = f"{ours:.2f} dB against {theirs:.2f}: {ours - theirs:+.2f}"
        yield Row(f"Chest, {name}, {level:.0%} noise", found, "1 dB", ours - theirs >= 1)


def draft_rows() -> Iterator[Row]:
    drafting, single = load("ct"), load("ct")
    single.trained["drafts"] = False
    for size, views, arc_deg in ((96, 18, 180), (128, 60, 120), (256, 30, 180), (256, 60, 90)):
        A = wrap(limited_angle(size, views, arc_deg))
        images = load_images(data_folder() / "chest_slices.npz", (size, size), training=False)
        truth = evenly_spaced(images.test, 8)
        data = measure(A, truth, 0.01, torch.Generator().manual_seed(0))[0]
        ours, once = (psnr(m.reconstruct(A, data).image, truth).mean() for m in (drafting, single))
        what = f"Drafts, chest, {size}², {views} views over {arc_deg}°"
        yield Row(what, f"{ours:.2f} dB against {once:.2f} without")


def command_rows() -> Iterator[Row]:
    data = data_folder()
    with tempfile.TemporaryDirectory() as folder:
        out = ("--out", Path(folder, "out.npy"), "--overwrite")
        disc = (
            data / "htc2022" / "htc2022_ta_full.mat",
            "--model",
            "htc2022",
            "--keep-arc-deg",
            "60",
        )
        yield from command_cost("A disc at 60°", 30, "reconstruct", *disc, *out)
        yield from command_cost(
            "The tooth, 2 slices", math.inf, "reconstruct", data / "tooth.h5", *out
        )
        clean = wrap(limited_angle(64, 45, bins=96))(phantoms(100, (64, 64), 5))[:, 0] / 32
        for count in (100, 1000):
            stack = clean.repeat(count // 100, 1, 1)
            np.save(
                path := Path(folder, "stack.npy"), (stack + 0.01 * torch.randn_like(stack)).numpy()
            )
            options = ("--arc-deg", "180", "--layout", "slices,views,bins")
            yield from command_cost(
                f"{count} slices of 96²", math.inf, "reconstruct", path, *options, *out
            )
