# From the top of the checkout:
#   docker build -f deploy/Dockerfile --build-arg APP=mybot -t mybot .
FROM python:3.15-slim AS build
WORKDIR /src
COPY pyproject.toml README.md requirements-dev.txt ./
COPY hellig hellig
COPY adapters adapters
# requirements-dev.txt serves only to pin what is installed to the tested versions.
RUN python -m venv --without-pip /opt/hellig \
    && python -m pip --python /opt/hellig/bin/python install --no-cache-dir \
        --constraint requirements-dev.txt ".[matrix,mcp,postgres]" \
    && mkdir /data

# The directory that holds app.py, and maybe a requirements.txt.
ARG APP=examples
COPY ${APP} /app
RUN if [ -f /app/requirements.txt ]; then \
        python -m pip --python /opt/hellig/bin/python install --no-cache-dir \
            --requirement /app/requirements.txt; \
    fi

FROM python:3.15-slim
COPY --from=build /opt/hellig /opt/hellig
COPY --from=build /app /app
COPY --from=build --chown=10001:10001 /data /data
ENV PATH=/opt/hellig/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HELLIG_STORE=/data/hellig.db \
    HELLIG_HTTP=0.0.0.0:8080
WORKDIR /app
USER 10001:10001
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['HELLIG_HTTP'].split(':')[-1])); server.request('GET', '/healthz'); raise SystemExit(server.getresponse().status != 200)"]
CMD ["hellig", "serve", "app.py"]
