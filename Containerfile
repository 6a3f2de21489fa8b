# The lab and gdb, for a machine that is not Linux. docs/install.md has the commands.
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates g++ python3-dev python3-venv
COPY . /source
RUN python3 -m venv /opt/rewritelab && /opt/rewritelab/bin/pip install --no-cache-dir /source

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends gdb-multiarch python3 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/rewritelab /opt/rewritelab
ENV PATH=/opt/rewritelab/bin:$PATH
WORKDIR /work
CMD ["bash"]
