import subprocess
import sys
from pathlib import Path


def test_no_arguments_crash_or_hang_an_op():
    script = Path(__file__).with_name("hostile_calls.py")
    result = subprocess.run(
        [sys.executable, script, "150"], capture_output=True, text=True, timeout=900
    )
    *calls, last = result.stdout.splitlines()
    assert result.returncode == 0, f"{last}\n{result.stderr}"
    # Otherwise the calls would test only the first check of each op.
    assert int(last) > len(calls) / 3
