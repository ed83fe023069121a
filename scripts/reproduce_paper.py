"""Run every experiment of the DRIP paper: `drip-odl reproduce-paper`."""

from drip_odl.cli.main import main

if __name__ == "__main__":
    main(command="reproduce-paper")
