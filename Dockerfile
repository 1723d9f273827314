# tilesim with Triton, PyTorch and JupyterLab. docs/install.md says how to use it.
FROM debian:bookworm-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git gcc g++ pkg-config \
        libsleef-dev libjansson-dev libedit-dev python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
RUN pip install --no-cache-dir torch jupyterlab pytest

COPY . /opt/tilesim
RUN pip install --no-cache-dir /opt/tilesim && tilesim run /opt/tilesim/examples/softmax.py

WORKDIR /work
CMD ["bash"]
