"""The `drip-odl` command."""
