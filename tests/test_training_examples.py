import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def final_figure(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Epoch[0] Train-" in done.stderr
    assert "\r" not in done.stderr
    return float(done.stdout.split()[-1])


def test_a_convolutional_network_learns_digits():
    pytest.importorskip("sklearn")
    assert final_figure("train_digits.py") >= 0.98


def test_a_bucketed_lstm_learns_spelling():
    # Guessing gives the number of characters, which is more than 60.
    assert final_figure("train_bucketed_lstm.py", "--epochs", "1") < 9
