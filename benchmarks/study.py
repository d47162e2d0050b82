"""Measure the time and peak memory of a whole profile, starting from the installed packages and Whisper.

python benchmarks/study.py PROFILE [what else `saltlib run` takes]
"""

import contextlib
import os
import sys
import time
from pathlib import Path

import psutil

if Path("runs", sys.argv[1]).exists():
    print(f"runs/{sys.argv[1]} exists, so only the work that it lacks is measured")

start_time = time.monotonic()
peak_bytes = 0
parent = psutil.Popen([sys.executable, "-m", "saltlib", "run", *sys.argv[1:]])
while parent.poll() is None:
    with contextlib.suppress(psutil.NoSuchProcess):
        peak_bytes = max(
            peak_bytes,
            sum(process.memory_info().rss for process in [parent, *parent.children(recursive=True)]),
        )
    time.sleep(1)
wall_minutes = (time.monotonic() - start_time) / 60
cpu_minutes = (os.times().children_user + os.times().children_system) / 60
print(
    f"{wall_minutes:.1f} minutes, {cpu_minutes:.1f} of CPU time; "
    f"at most {peak_bytes / 1e9:.1f} GB resident in total"
)
sys.exit(parent.returncode)
