"""Train a model on blurred images and compare it with Wiener and TV: `drip-odl train-deblur`."""

from drip_odl.cli.main import main

if __name__ == "__main__":
    main(command="train-deblur")
