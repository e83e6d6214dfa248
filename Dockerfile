FROM debian:trixie-slim AS base
# The PostgreSQL client is for `backup` and `restore`, and must be as new as the server.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates libseccomp2 postgresql-client-17 python3 tini \
        tesseract-ocr-eng tesseract-ocr-rus \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
ARG EXTRAS=s3,pst,ocr
COPY . /source
RUN python3 -m venv /opt/mailward \
    && /opt/mailward/bin/pip install --no-cache-dir \
        --constraint /source/constraints.txt "/source[$EXTRAS]"

FROM base
RUN groupadd --gid 10001 mailward \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home mailward \
    && install --directory --owner mailward --group mailward --mode 700 /data
COPY --from=build /opt/mailward /opt/mailward
ENV PATH=/opt/mailward/bin:$PATH DATA_DIR=/data LOG_FORMAT=json LANG=C.UTF-8
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=60s --timeout=30s --start-period=300s CMD ["mailward", "health"]
# tini reaps what a killed worker leaves.
ENTRYPOINT ["tini", "--", "mailward"]
CMD ["serve", "--bind", "0.0.0.0:8000"]
