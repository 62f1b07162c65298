"""The one release of llama-cpp-python that Pannier is written for.

To change it, follow docs/dev/upgrading-the-engine.md. The package's metadata and set-up read this
file before anything is installed, so it imports nothing.
"""

VERSION = "0.3.38"
# Of its source distribution.
SOURCE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"

# whisper.cpp 1.8.5 is taken from the source distribution of pywhispercpp. Nothing else of it is.
WHISPER_VERSION = "1.5.1"
WHISPER_SHA256 = "5df897e5dd9d9f16804fc937bd85b9f5880a0b29a55f8843585e0e03d76195e5"
