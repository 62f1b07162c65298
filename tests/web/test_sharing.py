import json

from playwright.sync_api import expect

from tests.support import cloudflared, mcp_server
from tests.support.pannier import Server


def test_a_tunnels_link_unlocks_the_page_and_leaves_the_address(visit, model, tmp_path):
    with Server(model, "--remotetunnel", env=cloudflared.install(tmp_path)) as server:
        fragment = server.wait_for_log(r"Public link: \S+/(#\S+)")[1]
        server.url = cloudflared.latest(tmp_path)["url"]
        user = visit(server)
        user.sees("needs its password")
        user.page.goto("about:blank")
        user.page.goto(f"{server.url}/{fragment}")
        user.say("Hi", "Yes")
        expect(user.messages).to_have_text(["Hi", "Yes"])
        assert "password" not in user.page.url


def test_a_tool_runs_only_when_the_user_says_so(visit, starter, tmp_path):
    call = json.dumps({"name": "add", "arguments": {"a": 1, "b": 2}})
    with Server(starter, "--mcpfile", mcp_server.write_mcp_file(tmp_path)) as server:
        server.wait_for_log("It has 2 tools")
        user = visit(server)
        user.sees("Offer the tools")
        for button, result in (("Run", "3 by stdio"), ("Decline", "The user declined this call.")):
            user.say("Add", f"<tool_call>\n{call}\n</tool_call>")
            assert [tool["function"]["name"] for tool in user.sent["tools"]] == ["add", "crash"]
            user.page.reload()
            expect(user.page.locator(".call").last).to_contain_text('Tool: add{ "a": 1')
            user.sees("Offer the tools")
            user.write_on("Done", button)
            assert user.sent["messages"][-1]["content"] == result
        expect(user.page.locator(".call .result")).to_have_text(["3 by stdio", "Declined."])
