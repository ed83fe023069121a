"""`drip-odl deblur`."""

import math
from dataclasses import replace
from functools import partial

from rich.progress import track

from drip_odl.cli.blur_choice import blur_record, blur_title, kernel_of, trained_blur
from drip_odl.cli.console import console
from drip_odl.cli.device import choose_device
from drip_odl.cli.options import Deblur
from drip_odl.errors import InputError
from drip_odl.files import write_atomically
from drip_odl.images.photo_file import Photo
from drip_odl.photos.restore import restore
from drip_odl.training.model_file import load_image_model


def run(options: Deblur) -> None:
    out = options.out
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file name.")
    if out.exists() and not options.overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    if options.sigma is not None and not 0 <= options.sigma < math.inf:
        raise InputError(f"--sigma must be zero or more, not {options.sigma}.")
    device, model = choose_device(options.device), load_image_model(options.model)
    record = blur_record(options.blur) or trained_blur(model.trained)
    if not record:
        raise InputError(
            f"{options.model} was not trained on a blur. Train one with train_deblur.py, or give "
            "--blur-sigma or --kernel."
        )
    photo = Photo.read(options.photo)
    if options.sigma is not None and options.sigma > 1 and photo.dtype.kind != "f":
        raise InputError("--sigma counts white as 1. Divide by 255 for 8 bits, 65535 for 16.")
    photo.stored_type(out)  # fails now, not after the work
    kernel = kernel_of(record, photo.pixels.shape[1:])
    out.parent.mkdir(parents=True, exist_ok=True)
    progress = partial(track, description="Deblurring", console=console, transient=True)
    restored = restore(
        model, photo.pixels.to(device), kernel, options.sigma, photo.rounding_noise, progress
    )
    write_atomically(out, replace(photo, pixels=restored.image.cpu()).encoded(out))
    console.print(f"Undid a {blur_title(record)}, at a noise of {restored.sigma:.2g}.")
    if restored.residual_over_noise is not None:
        verdict = "fits" if restored.fits else "does NOT fit"
        console.print(
            f"Blurred again, the result {verdict} the photograph: its residual is "
            f"{restored.residual_over_noise:.2f} × the noise."
            + ("" if restored.fits else " Check the blur and --sigma."),
            soft_wrap=True,
        )
    console.print(f"The result is {out}", soft_wrap=True)
