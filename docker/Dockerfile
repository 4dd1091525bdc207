# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/observe UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# Optional drivers, as in EXTRAS="--extra snowflake --extra kafka".
ARG EXTRAS=""
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project $EXTRAS
COPY README.md ./
COPY lineage lineage
COPY observe observe
COPY static static
COPY templates templates
RUN uv sync --frozen --no-dev --no-editable $EXTRAS

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home observe && install -d -o observe -m 700 /data
COPY --from=build /opt/observe /opt/observe
ENV PATH=/opt/observe/bin:$PATH OBSERVE_DATA_DIR=/data
USER 10001
WORKDIR /home/observe
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=10)"]
CMD ["observe", "serve", "--host", "0.0.0.0"]
