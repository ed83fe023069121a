import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
import torch
from PIL import Image

from drip_odl import InputError
from drip_odl.images.dataset import load_images
from drip_odl.images.phantoms import phantoms

STACK = np.random.default_rng(0).integers(0, 256, (12, 16, 20), dtype="uint8")
HOUNSFIELD = STACK / 255 * 2000 - 1000


def everything(path, shape=(16, 20)):
    sets = load_images(path, shape)
    return torch.cat([sets.train, sets.val, sets.test])[:, 0].numpy()


def write_dicom(path, hounsfield, number=1, patient="A"):
    file = pydicom.Dataset()
    file.SOPClassUID, file.Modality = pydicom.uid.CTImageStorage, "CT"
    file.set_pixel_data(np.round((hounsfield + 1024) * 2).astype("uint16"), "MONOCHROME2", 16)
    file.RescaleSlope, file.RescaleIntercept = 0.5, -1024
    file.InstanceNumber, file.PatientID = number, patient
    file.save_as(path, enforce_file_format=True)


def each(name, write):
    def write_all(folder):
        for i, image in enumerate(STACK):
            write(folder / name.format(i), image)
        (folder / "notes.txt").write_text("not an image")
        (folder / ("._" + name.format(0))).write_bytes(b"resource fork")

    return write_all


def picture(convert=lambda image: image):
    return lambda path, image: Image.fromarray(convert(image)).save(path)


def nifti(folder):
    volume = HOUNSFIELD[:, ::-1].T.round().astype("int16")
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), folder / "scan.nii.gz")


def dicom_series(folder):
    for i, image in enumerate(HOUNSFIELD):
        write_dicom(folder / f"IM{99 - i}", image, number=i + 1)


WRITERS = {
    "png": each("slice{}.png", picture()),
    "upper case": each("SLICE{}.PNG", picture()),
    "16-bit png": each("{}.png", picture(lambda x: x.astype("uint16") * 257)),
    "rgba png": each("{}.png", picture(lambda x: np.dstack([x, x, x, 0 * x + 255]))),
    "palette png": each("{}.png", lambda p, x: Image.fromarray(x).convert("P").save(p)),
    "lzw tiff": each("{}.tif", lambda p, x: tifffile.imwrite(p, x, compression="lzw")),
    "inverted tiff": each("{}.tif", lambda p, x: tifffile.imwrite(p, ~x, photometric="miniswhite")),
    "float tiff": each("{}.tiff", lambda p, x: tifffile.imwrite(p, x / 255)),
    "tiff stack": lambda folder: tifffile.imwrite(folder / "a.tif", STACK.astype(">u2") * 257),
    "npy": lambda folder: np.save(folder / "a.npy", STACK),
    "npy of 0…255 floats": lambda folder: np.save(folder / "a.npy", STACK.astype(">f8")),
    "npy of int64": lambda folder: np.save(folder / "a.npy", STACK.astype("int64")),
    "npy with channels": lambda folder: np.save(folder / "a.npy", STACK[:, None]),
    "npy in colour": lambda folder: np.save(folder / "a.npy", np.stack([STACK] * 3, -1)),
    "npy in Hounsfield units": lambda folder: np.save(folder / "a.npy", HOUNSFIELD),
    "nifti": nifti,
    "dicom without extensions": dicom_series,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_images(kind, tmp_path):
    WRITERS[kind](tmp_path)
    assert np.abs(everything(tmp_path) - STACK / 255).max() < 1e-3


def test_jpeg_orientation_is_applied(tmp_path):
    ramp = np.tile(np.linspace(0, 255, 20).astype("uint8"), (16, 1))
    tags = Image.Exif()
    tags[0x0112] = 6  # shown after a quarter turn clockwise
    for i in range(3):
        Image.fromarray(np.rot90(ramp)).save(tmp_path / f"{i}.JPG", exif=tags, quality=95)
    assert np.abs(everything(tmp_path) - ramp / 255).max() < 0.02


def test_named_splits_are_kept(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        train_images=STACK[:7],
        val_images=STACK[7:9],
        test_images=STACK[9:],
        train_labels=np.arange(7),
    )
    sets = load_images(tmp_path / "a.npz", (16, 20))
    assert [len(sets.train), len(sets.val), len(sets.test)] == [7, 2, 3]
    assert np.allclose(sets.test[:, 0], STACK[9:] / 255)


def test_val_is_halved_where_there_is_no_test(tmp_path):
    for name, images in (("Train", STACK[:8]), ("validation", STACK[8:])):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", images)
    sets = load_images(tmp_path, (16, 20))
    assert [len(sets.train), len(sets.val), len(sets.test)] == [8, 2, 2]


def test_no_patient_is_in_two_splits(tmp_path):
    for i in range(20):
        write_dicom(tmp_path / f"{i}.dcm", np.full((8, 8), 100.0 * (i % 4)), i, patient=str(i % 4))
    sets = load_images(tmp_path, (8, 8))
    patients = [set(split.flatten().tolist()) for split in (sets.train, sets.val, sets.test)]
    assert [len(found) for found in patients] == [2, 1, 1]
    assert len(set.union(*patients)) == 4


def test_resizing_is_whole_and_antialiased(tmp_path):
    stripes = np.zeros((3, 90, 60))
    stripes[:, ::2] = 1
    stripes[:, -12:, -8:] = 1
    np.save(tmp_path / "a.npy", stripes)
    small = everything(tmp_path / "a.npy", (15, 15))
    assert np.abs(small[:, 1:10] - 0.5).max() < 0.02
    assert small[:, -1, -1].min() > 0.99


def test_a_set_of_test_images_alone_serves_for_comparing(tmp_path):
    np.savez(tmp_path / "a.npz", test_images=STACK)
    sets = load_images(tmp_path / "a.npz", (16, 20), training=False)
    assert np.allclose(torch.cat([sets.val, sets.test])[:, 0], STACK / 255)
    with pytest.raises(InputError, match="too few"):
        load_images(tmp_path / "a.npz", (16, 20))


@pytest.mark.parametrize(
    ("write", "name", "message"),
    [
        (lambda p: None, "missing", "does not exist"),
        (lambda p: p.mkdir(), "empty", "no images"),
        (lambda p: p.write_bytes(b"\x89PNG cut off"), "a.png", "a.png cannot be read"),
        (lambda p: p.write_bytes(b""), "a.npz", "cannot be read"),
        (lambda p: p.write_bytes(b"junk"), "a.dcm", "cannot be read"),
        (lambda p: np.save(p, np.where(STACK > 250, np.nan, STACK)), "a.npy", "NaN"),
        (lambda p: np.save(p, np.ones((16, 16, 40))), "a.npy", "first axis"),
        (lambda p: np.save(p, np.ones(40)), "a.npy", "shape"),
        (lambda p: np.save(p, np.ones((0, 16, 16))), "a.npy", "0 images"),
        (lambda p: np.save(p, STACK[:2]), "a.npy", "too few"),
        (lambda p: np.save(p, 0 * STACK), "a.npy", "blank"),
        (lambda p: np.save(p, 1j * STACK), "a.npy", "real numbers"),
        (lambda p: np.save(p, np.array([{}])), "a.npy", "cannot be read"),
        (lambda p: np.savez(p, train_images=np.array([{}])), "a.npz", "cannot be read"),
        (lambda p: np.savez(p, x=STACK, y=STACK), "a.npz", "train_images"),
    ],
)
def test_bad_data_is_named(write, name, message, tmp_path):
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        load_images(tmp_path / name, (16, 16))


def test_phantoms_are_varied_and_repeatable():
    images = phantoms(8, (31, 40), seed=0)
    assert torch.equal(images, phantoms(8, (31, 40), seed=0))
    assert 0 <= images.min() < 0.9 < images.max() <= 1
    assert torch.pdist(torch.cat([images, phantoms(8, (31, 40), seed=1)]).flatten(1)).min() > 2


def test_real_dicom_has_air_and_soft_tissue_where_they_belong(real_data):
    images = everything(real_data / "dicom", (96, 96))
    assert np.quantile(images, 0.02) < 0.03
    assert 0.45 < np.median(images[images > 0.3]) < 0.55
