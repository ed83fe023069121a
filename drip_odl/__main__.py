"""`python -m drip_odl`, which is how `torchrun -m` starts the command."""

from drip_odl.cli.main import main

main()
