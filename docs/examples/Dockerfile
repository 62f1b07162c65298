# From the checkout:
#   docker build -f docs/examples/Dockerfile -t pannier .
#   docker run -p 127.0.0.1:5001:5001 -v ~/models:/models:ro -e KCPP_PASSWORD pannier /models/model.gguf

FROM python:3.11-bookworm AS build
# PyInstaller imports Qt to learn what it needs.
RUN apt-get update && apt-get install --yes --no-install-recommends \
    libegl1 libgl1 libdbus-1-3 libxkbcommon0
WORKDIR /source
COPY . .
RUN python3 run.py build \
    && dist/pannier --unpack /opt/pannier \
    && rm -r /opt/pannier/_internal/PySide6 /opt/pannier/_internal/shiboken6

FROM debian:bookworm-slim
# For downloading the starter.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists \
    && useradd --create-home pannier
COPY --from=build /opt/pannier /opt/pannier
USER pannier
EXPOSE 5001
ENTRYPOINT ["/opt/pannier/pannier", "--skiplauncher", "--host", "0.0.0.0"]
