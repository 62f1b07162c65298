from tests.release import routes
from tests.release.shapes import lost


def test_every_route_keeps_its_fields_and_the_shape_of_its_reply(released, tmp_path):
    replies, exit_code = routes.replies(tmp_path)
    changes = {}
    for name, then in released["routes"].items():
        today = replies[name]
        changes[name] = [
            *(f"{x} is now {today[x]}" for x in ("status", "type") if today[x] != then[x]),
            *lost(then["shape"], today["shape"]),
            *(f"the field {x}" for x in then["fields"] if x not in today["fields"]),
        ]
    assert {name: found for name, found in changes.items() if found} == {}
    assert exit_code == released["signals"]["server"]
