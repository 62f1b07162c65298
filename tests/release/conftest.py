import pytest

from tests.launcher.gui.conftest import home, qapp_args, start
from tests.release.commands import furnish
from tests.release.recordings import recordings
from tests.web.conftest import browser, chromium_flags, visit

__all__ = ["browser", "chromium_flags", "home", "qapp_args", "start", "visit"]


@pytest.fixture(params=recordings(), ids=lambda recording: recording.folder.name)
def released(request):
    return request.param


@pytest.fixture
def folder(stores):
    return furnish(stores)
