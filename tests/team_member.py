"""`python -m drip_odl`, but it fails if the process group is still there when Python shuts down.

The group's threads would then abort the process, though only now and then.
"""

import atexit
import os
import runpy
import weakref
from unittest import mock

from torch import distributed

groups = []
join = distributed.init_process_group


def watched(*arguments, **options):
    join(*arguments, **options)
    groups.append(weakref.ref(distributed.group.WORLD))


@atexit.register
def require_freed_group():
    if [group() for group in groups] != [None]:
        os.write(2, b"The process group outlived the command.\n")
        os._exit(1)


with mock.patch.object(distributed, "init_process_group", watched):
    runpy.run_module("drip_odl")
