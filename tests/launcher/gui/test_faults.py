from launcher.gui.application import _show_fault


def test_a_fault_is_logged_and_its_dialog_and_report_name_the_file(start, home, caplog):
    user = start()
    _show_fault(user.window, KeyError, KeyError("lost"), None)
    user.sees(f"The log is in {home / 'logs' / 'pannier.log'}")
    assert [x.exc_info[0] for x in caplog.records if x.exc_info] == [KeyError]
    assert "pannier.log" in user.window.report()
    user.press("Close")
