FROM python:3.12-slim AS build
# "cluster" adds PostgreSQL, S3 and Dask.
ARG LOCK=run
WORKDIR /src
COPY locks locks
RUN python -m venv /opt/partita && /opt/partita/bin/pip install --no-cache-dir -r locks/$LOCK.lock
COPY pyproject.toml README.md ./
COPY service service
RUN /opt/partita/bin/pip install --no-cache-dir --no-deps .

FROM python:3.12-slim
RUN useradd --system --uid 10001 partita && install -d -o partita /data
COPY --from=build /opt/partita /opt/partita
# Kernels are compiled for the processor that runs them, so they are kept in the volume.
ENV PATH=/opt/partita/bin:$PATH PARTITA_HOST=0.0.0.0 PARTITA_DATA_DIR=/data NUMBA_CACHE_DIR=/data/kernels
# The user has no home, where Matplotlib would keep its list of fonts.
ENV MPLCONFIGDIR=/tmp/matplotlib
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=90s --interval=15s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
CMD ["partita", "serve"]
