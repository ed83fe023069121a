"""Deblurring: kernels, crops, photographs and the commands."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from drip_odl.operators import blur
from drip_odl.operators.kernels import gaussian_kernel
from helpers import arbitrary_model, distance, failure, scan
from PIL import Image, ImageCms
from scipy import ndimage
from skimage import data

from drip_odl import InputError, load, save, wrap
from drip_odl.classical.wiener import wiener
from drip_odl.cli.main import main
from drip_odl.images import dataset
from drip_odl.images.kernel_file import read_kernel
from drip_odl.images.photo_file import Photo
from drip_odl.photos import restore as tiles

KERNEL = np.array([[0.5, 2.25, 0], [1, 0, 3.5], [0, 1.5, 0.25]])
STREAK = np.tril(np.eye(8) + np.eye(8, k=-1)) * np.linspace(1, 2, 8)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("0.5,2.25,0\n1,0,3.5\n0,1.5,0.25", "ascii"),
        ("Unschärfe\r\na;b;c\r\n0,5;2,25;0\r\n;;\r\n1;0;3,5\r\n0;1,5;0,25\r\n", "utf-8-sig"),
        ("5e-1\t2.25\t0\n1\t0\t3.5\n0\t1.5\t.25\n\n", "utf-16"),
        ("# measured\n0,5 2,25 0\n1 0 3,5\n0 1,5 0,25", "ascii"),
        ("[[0.5, 2.25, 0],\n [1, 0, 3.5],\n [0, 1.5, 0.25]]", "ascii"),
    ],
)
def test_a_kernel_is_read_however_it_was_typed(text, encoding):
    Path("k.CSV").write_bytes(text.encode(encoding))
    assert distance(read_kernel(Path("k.CSV")), KERNEL / 9) < 1e-12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0\n0 0", "sums to 0"),
        ("nan 1\n1 1", "finite"),
        ("1 2\n3", "equally many"),
        ("#DIV/0!,1,1\n1,5,1\n1,1,1", "DIV"),
        ("", "no numbers"),
        ("0,1,2\n1,5,1\n1,1,1", "labels"),
        ("\n".join(["1 " * 20] * 20), "larger than the image"),
    ],
)
def test_a_bad_kernel_is_named_and_nothing_is_written(text, message):
    Path("k.txt").write_text(text)
    assert message in failure("train-deblur", "--kernel", "k.txt", "--size", "16")
    assert not Path("runs").exists()


def write_photos(count=6, grey=False):
    Path("photos").mkdir()
    for i in range(count):
        picture = Image.fromarray(data.astronaut()[80 * i : 80 * i + 40, 200:256])
        (picture.convert("L").convert("RGB") if grey else picture).save(f"photos/{i}.png")


@pytest.mark.parametrize("grey", [False, True])
def test_crops_keep_their_scale_and_colours_and_stay_in_one_split(grey, monkeypatch):
    write_photos(grey=grey)
    monkeypatch.setattr(dataset, "_CROPPED_PIXELS", 30 * 24**2)
    sets = dataset.load_images(Path("photos"), (24, 24), cropped=True)
    assert sets.train.shape == (16, 1 if grey else 3, 24, 24)
    for crops, numbers in ((sets.train, range(4)), (sets.val, [4]), (sets.test, [5])):
        photos = torch.stack([Photo.read(Path(f"photos/{i}.png")).pixels for i in numbers])
        windows = photos.unfold(2, 24, 1).unfold(3, 24, 1)
        for crop in crops:
            assert (windows - crop[:, None, None]).abs().amax((1, 4, 5)).min() < 1e-6


def test_wiener_is_the_best_linear_estimate_for_its_examples():
    A = wrap(blur(8, kernel=KERNEL / 9))
    examples, b = torch.rand(5, 1, 8, 8).double(), torch.rand(1, 1, 8, 8).double()
    both = torch.cat([examples, examples.flip(-1)])
    shifts = torch.cat([both.roll((i, j), (2, 3)) for i in range(8) for j in range(8)])
    x, y = shifts.flatten(1), A(shifts).flatten(1)
    covariance = y.T @ y / len(y) + 0.1**2 * torch.eye(64)
    expected = x.T @ y / len(y) @ torch.linalg.solve(covariance, b.flatten())
    assert distance(wiener(A, b, torch.tensor([0.1]), examples).image.flatten(), expected) < 1e-5


def test_a_colour_model_takes_grey_data_and_no_other():
    A, model = wrap(blur(24, 1.0)), arbitrary_model("guided", colours=3)
    truth, b, sigma = scan(A)
    result = model.reconstruct(A, b, sigma)
    assert result.fits.all()
    assert distance(result.image, truth) < 0.3
    with pytest.raises(InputError, match="for colour"):
        model.reconstruct(A, b.repeat(1, 2, 1, 1), sigma)


@pytest.mark.parametrize("kernel", [gaussian_kernel(1.5, (99, 99)), STREAK / STREAK.sum()])
def test_edges_and_seams_do_not_ring(kernel, monkeypatch):
    """Against the same model on a larger picture whose edges truly wrap."""
    monkeypatch.setattr(tiles, "_TILE", 0)
    model, scene = (
        arbitrary_model("guided", 0.0),
        torch.tensor(data.camera()[None, 60:340, 150:330] / 255).float(),
    )
    A = wrap(blur(scene.shape[1:], kernel=kernel))
    blurred = A(scene) + 0.005 * torch.randn_like(scene)
    ideal, truth, photo = (
        t[:, 30:-30, 30:-30] for t in (model.reconstruct(A, blurred).image, scene, blurred)
    )
    restored = tiles.restore(model, photo, kernel)
    assert restored.fits
    assert restored.sigma == pytest.approx(0.005, rel=0.15)
    inner = (0, slice(8, -8), slice(8, -8))
    assert distance(restored.image[inner], truth[inner]) < 1.05 * distance(
        ideal[inner], truth[inner]
    )
    assert distance(restored.image, truth) < 1.3 * distance(ideal, truth)
    misfit = (ndimage.convolve(restored.image[0].numpy(), kernel) - photo[0].numpy())[
        12:-12, 12:-12
    ]
    assert restored.residual_over_noise == pytest.approx(misfit.std() / restored.sigma, rel=0.03)


def test_train_then_compare_then_deblur(capsys, quick_baselines):
    write_photos()
    Image.fromarray((KERNEL * 40).astype("uint8")).save("kernel.png")
    main(
        [
            "train-deblur",
            *(
                "--data",
                "photos",
                "--size",
                "24",
                "--kernel",
                "kernel.png",
                "--epochs",
                "0.3",
                "--test-images",
                "2",
                "--out",
                "run",
            ),
        ]
    )
    Path("kernel.png").unlink()  # the model holds it
    assert load("run").colours == 3
    main(
        ["compare", "--model", "run", "--data", "photos", "--noise-percent", "5", "--out", "again"]
    )
    rows = json.loads(Path("again/report.json").read_text())["results"]
    assert [row["method"] for row in rows] == ["Wiener", "TV (pdhg)", "TV (admm)", "guided"]
    assert rows[-1]["not_fitting"] == 0
    assert rows[1]["psnr"] > rows[0]["psnr"] - 1

    sharp = data.astronaut()[:90, 150:280]
    blurred = ndimage.convolve(sharp.astype(float), KERNEL[..., None] / 9).round().astype("uint8")
    Image.fromarray(blurred).save("blurred.png")
    command = ["deblur", "blurred.png", "--model", "run", "--out", "sharp.png", "--sigma", "0.002"]
    main(command)
    assert "fits the photograph" in capsys.readouterr().out
    assert distance(np.array(Image.open("sharp.png")), sharp) < 0.8 * distance(blurred, sharp)
    assert "exists" in failure(*command)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("a.png", (9, 7, 4), "uint8"),
        ("a.png", (9, 7, 3), "uint16"),
        ("a.png", (9, 7, 2), "uint8"),
        ("a.tif", (9, 7), "uint16"),
        ("a.tif", (9, 7, 3), "float32"),
    ],
)
def test_a_photo_keeps_its_depth_and_transparency(name, shape, dtype, random):
    values = (random.random(shape) * (255 if dtype == "uint8" else 65535)).astype(dtype)
    imagecodecs.imwrite(name, values) if name == "a.png" else tifffile.imwrite(
        name, values, photometric="rgb" if len(shape) == 3 else None
    )
    again = imagecodecs.imread(Photo.read(Path(name)).encoded(Path(name)))
    assert again.dtype == dtype
    np.testing.assert_array_equal(again, values)


def test_a_photo_keeps_its_profile_and_comes_out_upright():
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif[274] = 6
    Image.new("RGB", (50, 5), "red").save("a.jpg", icc_profile=profile, exif=exif)
    save(arbitrary_model("guided", 0.0), "model.safetensors")
    command = ["deblur", "a.jpg", "--model", "model.safetensors", "--out", "b.jpg"]
    assert "not trained on a blur" in failure(*command)
    assert ".png" in failure(*command[:-1], "b.gif", "--blur-sigma", "1")
    main([*command, "--blur-sigma", "1"])
    with Image.open("b.jpg") as result:
        assert (result.size, result.info["icc_profile"]) == ((5, 50), profile)
        assert np.array(result).mean((0, 1)) == pytest.approx([254, 0, 0], abs=5)
