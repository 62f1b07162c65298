"""Opens a config in its release's window, allows what it asks for, and changes a few things."""

import sys

from PySide6.QtWidgets import QApplication

from tests.support.window import User

application = QApplication(["pannier", "-platform", "offscreen", "-style", "Fusion"])
user = User(sys.argv[1])
user.window.document.approve(user.window.document.unreviewed)
user.set("contextsize", "768")
user.menu("Dark")
user.window.resize(820, 600)
user.quit()
