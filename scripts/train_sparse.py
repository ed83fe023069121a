"""Train sparse recovery models, and compare them with IHT, FISTA and SBL."""

from drip_odl.cli.main import main

if __name__ == "__main__":
    main(command="train-sparse")
