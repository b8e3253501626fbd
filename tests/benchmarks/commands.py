"""What a command costs."""

import os
import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts from its parent's, so the parent must be small.
RUN = """
import os, sys
_, code, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(code != 0)
"""


class Cost(NamedTuple):
    cpu_s: float  # with its start
    peak_mb: float  # of its largest process
    output: list[str]


def measure(*command):
    arguments = [sys.executable, "-c", RUN, *map(str, command)]
    result = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 0, result.stderr[-3000:]
    *output, usage = result.stdout.splitlines()
    return Cost(*map(float, usage.split()), output)
