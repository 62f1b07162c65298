import asyncio

from runtime.serving import services


def test_a_service_that_fails_is_run_again_and_ends_with_the_server(monkeypatch, caplog):
    monkeypatch.setattr(services, "_FIRST_PAUSE_S", 0.001)
    runs = []

    async def serve():
        background, is_steady = services.BackgroundServices(), asyncio.Event()

        async def flaky():
            runs.append("began")
            if len(runs) < 3:
                raise OSError("no route")
            is_steady.set()
            try:
                await asyncio.Event().wait()
            finally:
                runs.append("stopped")

        background.start("flaky", flaky)
        await is_steady.wait()
        await background.stop()

    asyncio.run(serve())
    assert runs == ["began", "began", "began", "stopped"]
    assert [record.args for record in caplog.records] == [("flaky", 0.001), ("flaky", 0.002)]
