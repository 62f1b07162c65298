"""The real nginx, before a Pannier."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import trustme

from tests.support.pannier import free_port, wait_for

# Browsers take it for this machine, and Pannier for a stranger.
NAME = "llm.localhost"
LOGIN = {"username": "ann", "password": "nginx-word"}
_PROGRAM = shutil.which("nginx", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
_MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    {}
}}
"""

needs_nginx = pytest.mark.skipif(not _PROGRAM, reason="nginx is not installed")


def manuals_block(with_login=False):
    manual = (Path(__file__).parents[2] / "docs/share.md").read_text("utf-8")
    block, login = re.findall(r"(?s)```nginx\n(.*?)```", manual)
    return block.replace("location / {", f"location / {{\n{login}") if with_login else block


def bare_block(location="/", upstream_path=""):
    passing = f"proxy_pass http://127.0.0.1:5001{upstream_path};"
    return f"server {{ listen 80; location {location} {{ {passing} }} }}"


class Nginx:
    """Of a block, only its name, ports and folder are changed."""

    def __init__(self, block, server, folder):
        self.port, self._folder = free_port(), folder
        issued = trustme.CA().issue_cert(NAME)
        issued.cert_chain_pems[0].write_to_path(folder / "llm.crt")
        issued.private_key_pem.write_to_path(folder / "llm.key")
        self.set_password(LOGIN["password"])
        block = re.sub(r"listen \d+", f"listen 127.0.0.1:{self.port}", block)
        block = block.replace("http://127.0.0.1:5001", server.url).replace("llm.example.org", NAME)
        (config := folder / "nginx.conf").write_text(
            _MAIN.format(block.replace("/etc/nginx", str(folder)))
        )
        self._process = subprocess.Popen([_PROGRAM, "-p", folder, "-c", config, "-e", "stderr"])
        self.url = f"{'https' if ' ssl;' in block else 'http'}://{NAME}:{self.port}"
        wait_for(self._is_listening)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def set_password(self, password):
        (self._folder / "llm.htpasswd").write_text(f"{LOGIN['username']}:{{PLAIN}}{password}\n")

    def _is_listening(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
