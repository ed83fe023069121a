"""Every way to store one scan gives the same line integrals and angles, or names the fault."""

from pathlib import Path

import h5py
import numpy as np
import odl
import pytest
import scipy.io
import tifffile
import torch
from reading import ANGLES, TRUTH, assert_read

from drip_odl import InputError, read_scan
from drip_odl.cli.main import main
from drip_odl.scans.intensities import line_integrals
from drip_odl.tables import read_table

FLAT = np.broadcast_to(np.linspace(900, 1100, 32, dtype="float32"), (2, 6, 32))
DARK = np.full((2, 6, 32), 50, "float32")
COUNTS = (np.exp(-TRUTH).transpose(1, 0, 2) * (FLAT[0] - 50) + 50).astype("float32")
FRAMES = np.concatenate([DARK, FLAT[:1], COUNTS[:9], 0 * DARK[:1], COUNTS[9:], FLAT[:1]])
KEYS = np.array([2, 2, 1, *[0] * 9, 3, *[0] * 11, 1])
FRAME_ANGLES = np.concatenate([[0, 0, 0], ANGLES[:9], [77], ANGLES[9:], [171]])


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exchange(data=COUNTS, white=FLAT, theta=ANGLES, units="degrees", axes="theta:y:x"):
    with h5py.File("scan.h5", "w") as file:
        file.update({"exchange/data": data, "exchange/data_white": white})
        file.update({"exchange/data_dark": DARK, "exchange/theta": theta})
        file["exchange/theta"].attrs["units"] = units
        file["exchange/data"].attrs["axes"] = axes
    return "scan.h5"


def group(parent, name, kind, **attributes):
    made = parent.create_group(name)
    made.attrs.update({"NX_class": np.bytes_(kind), **attributes})
    return made


def field(parent, name, values, units):
    parent[name] = values
    parent[name].attrs["units"] = units


def nxtomo(entries=("entry",)):
    with h5py.File("scan.nxs", "w") as file:
        for name in entries:
            entry = group(file, name, "NXentry")
            entry["definition"] = "NXtomo"
            detector = group(group(entry, "instrument", "NXinstrument"), "detector", "NXdetector")
            detector.update({"data": FRAMES, "image_key": KEYS})
            field(detector, "x_pixel_size", 6.5, "um")
            field(group(entry, "sample", "NXsample"), "rotation_angle", FRAME_ANGLES, "degree")
            group(entry, "data", "NXdata", signal="data")["data"] = detector["data"]
    return "scan.nxs"


def beamline(angle_axis=0):
    with h5py.File("frames.h5", "w") as file:
        file["deep/frames"] = np.moveaxis(FRAMES, 0, angle_axis)
    with h5py.File("scan.nxs", "w") as file:
        entry = group(file.create_group("visit/7"), "entry1", "NXentry")
        axes = np.roll(["time", ".", "."], angle_axis).astype("S")
        data = group(entry, "pco", "NXdata", signal="pictures", axes=axes)
        data.attrs["stage_indices"] = angle_axis or "0,1"
        data["pictures"] = h5py.ExternalLink("frames.h5", "/deep/frames")
        data["gone"], entry["loop"] = h5py.SoftLink("/nowhere"), h5py.SoftLink("/visit")
        entry["log"] = h5py.ExternalLink("missing.h5", "/")
        field(data, "stage", np.deg2rad(FRAME_ANGLES), "rad")
        field(data, "time", np.arange(len(KEYS)) * 30.0, "s")
        field(data, "tilt", np.full(len(KEYS), 2.0), "deg")
        group(entry, "instrument", "NXinstrument")["tomo/image_key"] = KEYS.astype(float)
        group(entry, "monitor", "NXdata", signal="data")["data"] = np.ones(len(KEYS))
    return "scan.nxs"


def folder():
    Path("scan").mkdir()
    for name, frames in (("tomo", COUNTS), ("Flat", FLAT), ("dark", DARK)):
        for number, frame in enumerate(frames):
            tifffile.imwrite(
                f"scan/{name}_{number}.TIF", frame, compression="zlib" * (number % 2) or None
            )
    Path("scan/notes.txt").write_text("A sample")
    return "scan"


def test_data_exchange():
    assert_read(exchange())
    assert_read(exchange(theta=np.deg2rad(ANGLES), units="rad"))
    assert_read(exchange(COUNTS.transpose(1, 0, 2), axes="y:theta:x"))
    assert_read(exchange(COUNTS[::-1], theta=ANGLES[::-1]))
    assert_read(exchange(theta=(ANGLES + 300) % 360), TRUTH, ANGLES + 300)


def test_nexus():
    scan = assert_read(nxtomo())
    assert (scan.format, scan.unit, scan.geometry.bin_size) == (
        "NXtomo",
        "mm",
        pytest.approx(0.0065),
    )
    with h5py.File(nxtomo(), "r+") as file:
        field(file["entry/sample"], "x_pixel_size", 0.65, "μm")
    assert assert_read("scan.nxs").geometry.pitch == pytest.approx(0.00065)
    with h5py.File("scan.nxs", "r+") as file:
        field(file["entry/instrument/detector"], "distance", 0.3, "m")
        field(group(file["entry/instrument"], "source", "NXsource"), "distance", -100, "mm")
    fan = assert_read("scan.nxs").geometry
    assert (fan.pitch, fan.source_distance) == pytest.approx((0.00065, 100))
    assert_read(beamline())
    assert_read(beamline(angle_axis=1))
    with h5py.File(beamline(), "r+") as file:
        data = file["visit/7/entry1/pco"]
        del data["stage"]
        data.update({"motor": FRAME_ANGLES, "image_key": h5py.SoftLink("/nowhere")})
        data.attrs["axes"] = "motor"
    assert_read("scan.nxs")
    Path("frames.h5").unlink()
    with pytest.raises(InputError, match=r"frames\.h5, which cannot be opened"):
        read_scan("scan.nxs")
    with pytest.raises(InputError, match="--entry"):
        read_scan(nxtomo(("a", "b")))
    assert_read("scan.nxs", entry="b")


def test_a_virtual_data_set_is_refused_if_a_part_is_missing():
    Path("raw").mkdir()
    layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
    for part in range(2):
        with h5py.File(f"raw/{part}.h5", "w") as file:
            file["frames"] = FRAMES[part::2]
            layout[part::2] = h5py.VirtualSource(f"{part}.h5", "frames", FRAMES[part::2].shape)
    with h5py.File("raw/joined.h5", "w") as file:
        file.create_virtual_dataset("deep/frames", layout)
    with h5py.File(beamline(), "r+") as file:
        data = file["visit/7/entry1/pco"]
        del data["pictures"]
        data["pictures"] = h5py.ExternalLink("raw/joined.h5", "/deep/frames")
    assert_read("scan.nxs")
    Path("raw/1.h5").unlink()
    with pytest.raises(InputError, match=r"1\.h5, which is missing"):
        read_scan("scan.nxs")


@pytest.mark.parametrize("name", ["CtDataFull", "CtDataLimited"])
def test_helsinki(name):
    parameters = {"angles": ANGLES + 33, "pixelSizePost": 0.2, "effectivePixelSizePost": 0.01}
    parameters |= {"distanceSourceOrigin": 400, "distanceSourceDetector": 500}
    scipy.io.savemat("scan.mat", {name: {"sinogram": TRUTH[0], "parameters": parameters}})
    scan = assert_read("scan.mat", TRUTH[:1], ANGLES + 33)
    assert (scan.geometry.detector_distance, scan.field_of_view, scan.size) == (100, 5.12, 512)
    assert_read("scan.mat", TRUTH[:1, 2:7], ANGLES[2:7] + 33, keep_from_deg=51, keep_arc_deg=36)
    assert_read("scan.mat", TRUTH[:1, ::4], ANGLES[::4] + 33, keep_views=5)


def test_tiff_folder_with_flats_and_darks():
    assert_read(folder(), arc_deg=180)
    Path("scan/tomo_7.TIF").unlink()
    with pytest.raises(InputError, match=r"tomo_8\.TIF follows tomo_6"):
        read_scan("scan", arc_deg=180)


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: "\n".join(",".join(row) for row in rows),
        lambda rows: (
            "Scan 7 of May\r\n\r\n" + "\r\n".join(";".join(r).replace(".", ",") for r in rows)
        ),
        lambda rows: (
            ","
            + ",".join(map(str, range(32)))
            + "".join(f"\n{i}," + ",".join(r) for i, r in enumerate(rows))
        ),
        lambda rows: "\n".join(f"{9 * i}\t" + "\t".join(row) for i, row in enumerate(rows)),
    ],
)
def test_csv(write):
    Path("scan.CSV").write_text(write(TRUTH[3].astype(str)))
    assert_read("scan.CSV", TRUTH[3:4], arc_deg=180)


def test_counts_without_flats():
    np.save("scan.npy", 5000 * np.exp(-TRUTH[3]))
    with pytest.raises(InputError, match="--counts"):
        read_scan("scan.npy", arc_deg=180)
    assert_read("scan.npy", TRUTH[3:4], arc_deg=180, counts=True)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (TRUTH[3], {}, "--arc-deg"),
        (TRUTH[3], {"arc_deg": 3.1416}, "not radians"),
        (TRUTH[3], {"angles": np.deg2rad(ANGLES)}, "--angle-unit radians"),
        (TRUTH[3], {"angles": ANGLES[1:]}, "19 angles for 20 views"),
        (TRUTH[3], {"angles": 0 * ANGLES}, "all equal"),
        (TRUTH[3].T, {"angles": ANGLES}, "--layout bins,views"),
        (TRUTH[3].T, {"arc_deg": 180}, "--layout bins,views"),
        (np.exp(-TRUTH[3]), {"arc_deg": 180}, "--counts"),
        (-TRUTH[3], {"arc_deg": 180}, "Change its sign"),
        (TRUTH[3], {"arc_deg": 180, "counts": True}, "leave out --counts"),
        (TRUTH[3], {"arc_deg": 180, "source_distance": 99}, "Add --bin-size"),
        (TRUTH[3], {"arc_deg": 180, "bin_size": -1}, "above zero"),
        (TRUTH[3], {"arc_deg": 180, "keep_views": 21}, "21 of 20"),
        (TRUTH[3], {"arc_deg": 90, "keep_arc_deg": 120}, "Lower --keep-arc-deg"),
        (TRUTH[3, 0], {"arc_deg": 180}, "1 views"),
        (TRUTH[3].astype(object), {"arc_deg": 180}, "cannot be read"),
    ],
)
def test_faults_are_named(values, options, message):
    np.save("scan.npy", values)
    if "angles" in options:
        np.savetxt("angles.csv", options["angles"])
        options = options | {"angles": "angles.csv"}
    with pytest.raises(InputError, match=message):
        read_scan("scan.npy", **options)


@pytest.mark.parametrize(
    "kind", [np.array, torch.tensor, np.ndarray.tolist, lambda v: odl.rn(v.shape).element(v.copy())]
)
def test_arrays_in_place_of_files(kind):
    counts, flats, darks = map(kind, (COUNTS, FLAT, DARK))
    assert_read(counts, angles=list(ANGLES), flats=flats, darks=darks)
    np.save("scan.npy", COUNTS)
    assert_read("scan.npy", angles=ANGLES, flats=flats, darks=darks)


def test_a_masked_entry_is_not_read():
    values = np.ma.masked_equal(np.where(np.eye(20, 32), -1, TRUTH[3]), -1)
    found = line_integrals(read_scan(values, arc_deg=180), slice(None))[0]
    np.testing.assert_array_equal(np.isnan(found), values.mask)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"angles": ANGLES, "arc_deg": 180}, "not both"),
        ({"angles": ANGLES[1:]}, "19 angles for 20 views"),
        ({"angles": np.ones((4, 5))}, "one column"),
        ({"angles": ["left", "right"]}, "not numbers"),
        ({"arc_deg": 180, "flats": [[1, 2], [3]]}, "array of numbers"),
        ({"arc_deg": 180, "flats": np.ones(31)}, "same detector"),
    ],
)
def test_faulty_arrays(options, message):
    with pytest.raises(InputError, match=message):
        read_scan(TRUTH[3], **options)


def test_the_remedies_work():
    np.save("scan.npy", TRUTH[3].T)
    np.save("angles.npy", np.deg2rad(ANGLES))
    options = {"angles": "angles.npy", "angle_unit": "radians", "layout": "bins,views"}
    assert_read("scan.npy", TRUTH[3:4], ANGLES, **options)
    with pytest.raises(InputError, match=r"flats .* are zero.*--counts"):
        read_scan(exchange(white=0 * FLAT))
    np.save("flat.npy", FLAT[0])
    assert_read("scan.h5", flats="flat.npy")
    with pytest.raises(InputError, match="look like radians"):
        read_scan(exchange(theta=np.deg2rad(ANGLES)))


@pytest.mark.parametrize("kept", [0, 0.3, 0.7, 0.97])
def test_a_truncated_file_is_refused(kept):
    np.save("scan.npy", TRUTH)
    tifffile.imwrite("plain.tif", TRUTH)
    for view in TRUTH.transpose(1, 0, 2):
        tifffile.imwrite("pages.tif", view, append=True, metadata=None)
    scipy.io.savemat("scan.mat", {"CtDataFull": {"sinogram": TRUTH[0], "parameters": {"a": 1}}})
    np.savetxt("scan.csv", TRUTH[3, :17], delimiter=",")
    for name in (
        "scan.npy",
        "pages.tif",
        "scan.mat",
        "scan.csv",
        exchange(),
        nxtomo(),
        "plain.tif",
    ):
        content = Path(name).read_bytes()
        Path(name).write_bytes(content[: int(kept * (len(content) - 1000 * (name == "plain.tif")))])
        with pytest.raises(InputError, match=name):
            line_integrals(read_scan(name, arc_deg=180), slice(None))


def test_inspect(capsys):
    main(["inspect", beamline()])
    printed = capsys.readouterr().out
    for fact in (
        "6 slices, 20 views, 32 bins",
        "2 flats and 2 darks",
        "0° to 171°",
        "/pco/pictures",
    ):
        assert fact in printed


@pytest.mark.parametrize("separator", ",;\t")
def test_an_empty_column_is_never_closed_up(separator):
    rows = TRUTH[3].astype(str)
    Path("scan.csv").write_text("\n".join(separator.join(["1", "", *r]) for r in rows))
    assert read_table(Path("scan.csv"), "a sinogram").shape == (len(rows), 33)
    rows[:, 9] = ""
    Path("scan.csv").write_text("\n".join(separator.join(r) for r in rows))
    with pytest.raises(InputError, match="empty column"):
        read_table(Path("scan.csv"), "a sinogram")
