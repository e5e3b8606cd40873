"""Runs Python in a process of its own, for what would harm or outlive a test's."""

import os
import subprocess
import sys
import textwrap

PATIENCE = 600
"""Seconds after which a process counts as hung, however busy the machine is."""


def start(script, *arguments, **environment):
    paths = os.pathsep.join(sys.path)
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script), *map(str, arguments)]
    env, pipe = {**os.environ, "PYTHONPATH": paths, **environment}, subprocess.PIPE
    return subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True)


def finish(process, status=0):
    """What it printed."""
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == status, output + errors
    return output


def run(script, *arguments, **environment):
    return finish(start(script, *arguments, **environment))
