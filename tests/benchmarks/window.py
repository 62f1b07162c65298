"""How quickly the window appears and answers: `python -m tests.benchmarks.window`."""

import itertools
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from tests.screenshots import example_on_two_cards
from tests.support.display import Display
from tests.support.pannier import COMMAND

_STARTS = 10
_DRAG_S, _MOVE_MS = 5, 30


def seconds_to_appear(display, command):
    started_at = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | {"DISPLAY": display.name}) as process:
        display.window_of(process)
        elapsed = time.perf_counter() - started_at
        process.kill()
    while display.windows():
        time.sleep(0.02)
    return elapsed


def drag_the_slider(application, folder):
    """The pictures a second, and the longest that the UI thread was kept from its events."""
    user = example_on_two_cards(folder)
    slider, live_plan = user.window.model_page.controls.slider, user.window.live_plan
    positions = itertools.cycle(range(slider.maximum() + 1))
    plans, beats = [], []
    live_plan.changed.connect(lambda: plans.append(live_plan.preview.plan_report.plan))
    mover, heart = QTimer(interval=_MOVE_MS), QTimer(interval=1)
    mover.timeout.connect(lambda: slider.setValue(next(positions)))
    heart.timeout.connect(lambda: beats.append(time.perf_counter()))
    slider.setSliderDown(True)
    mover.start()
    heart.start()
    QTimer.singleShot(_DRAG_S * 1000, application.exit)
    application.exec()
    mover.stop()
    longest = max(b - a for a, b in itertools.pairwise(beats))
    user.quit()
    return len(set(map(id, plans))) / _DRAG_S, longest


def main():
    with Display() as display, tempfile.TemporaryDirectory() as folder:
        os.environ["PANNIER_HOME"] = folder
        starts = [seconds_to_appear(display, COMMAND) for _ in range(_STARTS)]
        print(f"On screen: median {statistics.median(starts):.2f} s, slowest {max(starts):.2f} s")
        os.environ["DISPLAY"] = display.name
        application = QApplication(["pannier", "-style", "Fusion"])
        rate, longest = drag_the_slider(application, Path(folder))
        print(f"Slider: {rate:.0f} pictures a second, longest stall {longest * 1000:.0f} ms")
        application.shutdown()


if __name__ == "__main__":
    main()
