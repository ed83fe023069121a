"""Train a model on CT and compare it with ODL's FBP and TV: `drip-odl train`."""

from drip_odl.cli.main import main

if __name__ == "__main__":
    main(command="train")
