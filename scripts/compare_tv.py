"""Compare saved models with ODL's FBP and TV on any geometry: `drip-odl compare`."""

from drip_odl.cli.main import main

if __name__ == "__main__":
    main(command="compare")
