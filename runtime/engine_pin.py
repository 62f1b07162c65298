"""The one release of llama-cpp-python that Pannier is written for.

To change it, follow docs/dev/upgrading-the-engine.md. The package's metadata and set-up read this
file before anything is installed, so it imports nothing.
"""

VERSION = "0.3.38"
# Of its source distribution.
SOURCE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
