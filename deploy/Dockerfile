# From the repository's root: docker build -f deploy/Dockerfile --target site -t oncofusion-site .
# The base needs Python 3.15 or later, with venv.
ARG BASE_IMAGE=python:3.15-slim

FROM ${BASE_IMAGE} AS build
# Where pip finds the CPU build of torch, and everything else. PyPI's own torch is gigabytes larger.
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/cpu"
ARG PIP_SOURCE=""
RUN python3 -m venv /opt/oncofusion \
    && /opt/oncofusion/bin/pip install --no-cache-dir ${TORCH_SOURCE} torch==2.16.0
COPY . /source
RUN /opt/oncofusion/bin/pip install --no-cache-dir ${PIP_SOURCE} "/source[genomics]"

FROM ${BASE_IMAGE} AS runtime
COPY --from=build /opt/oncofusion /opt/oncofusion
RUN useradd --uid 10001 --no-create-home oncofusion && install -d -o oncofusion -m 700 /state
USER 10001
WORKDIR /state
VOLUME /state
ENV PATH=/opt/oncofusion/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp ONCOFUSION_HEALTH_PORT=9099
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["oncofusion", "health"]
ENTRYPOINT ["oncofusion"]

FROM runtime AS coordinator
ENV ONCOFUSION_COORDINATOR_HOME=/state/home
EXPOSE 8443
CMD ["coordinator", "run", "--listen", "0.0.0.0:8443"]

FROM runtime AS site
ENV ONCOFUSION_SITE_HOME=/state/home
CMD ["site", "run"]
