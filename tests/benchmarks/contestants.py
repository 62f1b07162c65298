"""OpenAI-compatible servers to race: programs that we start, or a URL that is already up."""

import http.client
import json
import subprocess
import tempfile
import time
from urllib.parse import urlsplit

import psutil

from tests.support.pannier import free_port

# llama-server, KoboldCpp and Pannier all read these.
DEFAULT_ARGUMENTS = "--model {model} --ctx-size {context} --host 127.0.0.1 --port {port}"


class Contestant:
    def __init__(self, name, url=None, command=None, model_name="default"):
        """`command` is a list of words, in which {port} stands for the port."""
        self.name, self.url, self.command, self.model_name = name, url, command, model_name
        self._process = None

    def post(self, path, body):
        """Returns the reply's bytes. The standard library's client takes the least CPU."""
        url = urlsplit(self.url)
        secure = url.scheme == "https"
        connection = (http.client.HTTPSConnection if secure else http.client.HTTPConnection)(
            url.netloc
        )
        try:
            payload = json.dumps({"model": self.model_name} | body)
            base = url.path.rstrip("/").removesuffix("/v1")
            connection.request("POST", base + path, payload, {"Content-Type": "application/json"})
            response = connection.getresponse()
            data = response.read()
            if response.status != 200:
                raise ConnectionError(f"{self.name} answered {response.status}: {data[:200]!r}")
            return data
        finally:
            connection.close()

    def start(self):
        """Returns the seconds to its first chat reply."""
        started_at = time.perf_counter()
        hello = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        with tempfile.TemporaryFile() as log:
            if self.command:
                port = free_port()
                self.url = f"http://127.0.0.1:{port}"
                words = [word.replace("{port}", str(port)) for word in self.command]
                self._process = subprocess.Popen(words, stdout=log, stderr=log)
            while True:
                try:
                    self.post("/v1/chat/completions", hello)
                    return time.perf_counter() - started_at
                except ConnectionError as error:
                    if not self._process or self._process.poll() is not None:
                        log.seek(0)
                        output = log.read()[-2000:].decode(errors="replace")
                        raise SystemExit(
                            f"{self.name} does not answer: {error}\n{output}"
                        ) from None
                    time.sleep(0.01)

    def stop(self, gently=False):
        if self._process:
            if gently:
                self._process.terminate()
                self._process.wait()
            for process in self._processes():
                process.kill()
            self._process.wait()
            self._process = None

    def resident_mb(self):
        """Summed over its processes, so pages that they share count more than once."""
        return sum(process.memory_info().rss for process in self._processes()) / 1e6

    def _processes(self):
        if self._process.poll() is not None:
            return []
        top = psutil.Process(self._process.pid)
        return [*top.children(recursive=True), top]
