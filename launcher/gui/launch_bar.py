"""The strip under every page: how things stand, and Launch, Restart and Stop."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from launcher.gui.launching import Launching
from launcher.gui.settings_page.page import SettingsPage
from launcher.gui.state.document import Document
from launcher.gui.state.live_plan import LivePlan
from launcher.gui.state.server_process import Phase, ServerProcess
from launcher.gui.widgets import MARGIN, announce, button, label, row, set_role, set_tooltip
from launcher.gui.wording import labels_of
from launcher.planning.slowness import is_slow
from launcher.probing.simulated_machine import THIS_MACHINE
from launcher.settings.options import ALL_OPTIONS
from launcher.settings.options.text import MODEL
from launcher.units import speed_text

_TOLD_MS = 6000


class LaunchBar(QWidget):
    def __init__(
        self,
        document: Document,
        live_plan: LivePlan,
        server: ServerProcess,
        launching: Launching,
        form: SettingsPage,
    ) -> None:
        super().__init__()
        self._document, self._live_plan, self._server = document, live_plan, server
        self._launching, self._form = launching, form
        self.status = label()
        self.launch = button("&Launch", launching.launch, "primary")
        self.stop = button("&Stop", launching.stop)
        self.tune = button("Tune…", launching.tune)
        set_tooltip(self.tune, "Measure the fastest settings for this model, in up to 5 minutes.")
        self.tune.setMinimumSize(100, 34)
        self.launch.setMinimumSize(140, 34)
        self.stop.setMinimumSize(100, 34)
        self._back = button("&Back to this machine", lambda: document.simulate(THIS_MACHINE))
        self._back.setMinimumHeight(34)
        layout = row(self._back, self.tune, self.stop, self.launch)
        layout.insertWidget(0, self.status, 1)
        layout.setContentsMargins(MARGIN + 4, 6, MARGIN, 8)
        self.setLayout(layout)
        self._told = QTimer(self, singleShot=True, interval=_TOLD_MS)
        self._told.timeout.connect(self._refresh)
        for signal in (document.changed, server.phase_changed, form.faults_changed):
            signal.connect(self._told.stop)
            signal.connect(self._refresh)
        live_plan.changed.connect(self._refresh)
        self._refresh()

    def tell(self, text: str) -> None:
        self.status.setText(text)
        announce(self, text)
        self._told.start()

    def _refresh(self) -> None:
        server = self._server
        faulty = labels_of([each.option.key for each in self._form.faulty])
        obstacle = f"Correct this under Settings: {faulty}." if faulty else self._launching.obstacle
        now, then = self._document.to_launch, server.settings
        edited = server.active and any(
            now[x] != then[x] or now.is_chosen(x) != then.is_chosen(x) for x in ALL_OPTIONS
        )
        self._back.setVisible(self._document.simulated != THIS_MACHINE)
        self.tune.setVisible(not server.active and bool(now[MODEL]))
        self.tune.setEnabled(not obstacle)
        self.stop.setVisible(server.active)
        self.stop.setEnabled(server.phase is not Phase.STOPPING)
        self.launch.setText("Rest&art" if server.active else "&Launch")
        self.launch.setEnabled(not obstacle and server.phase is not Phase.STOPPING)
        set_role(self.launch, "primary" if edited or not server.active else "")
        if not self._told.isActive():
            self.status.setText(self._status_text(obstacle, edited))

    def _status_text(self, obstacle: str, edited: bool) -> str:
        server, preview = self._server, self._live_plan.preview
        if server.phase is Phase.SERVING:
            change = obstacle or ("Restart applies your changes." if edited else "")
            return f"Serving at {server.url}   {change}".strip()
        if server.active:
            return "Starting…" if server.phase is Phase.STARTING else "Stopping…"
        if server.failure and server.settings == self._document.to_launch and not obstacle:
            return "The last launch failed: the Server tab says why."
        if obstacle or not preview.plan_report or preview.plan_report.plan.problem:
            return obstacle
        plan = preview.plan_report.plan
        if is_slow(plan):
            return "Your model fits, but will be slow: the Model tab says what would be faster."
        return (
            f"Your model fits, with a context of {plan.spec.context_tokens:,} tokens, at about "
            f"{speed_text(plan.tokens_per_s)}."
        )
