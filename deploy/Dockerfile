# Build from the top of the repository: docker build -f deploy/Dockerfile .
FROM python:3.12-slim-trixie
# PostgreSQL's client programs are for commissure backup and restore.
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-client && rm -rf /var/lib/apt/lists/*
COPY . /source
ARG EXTRAS=s3
RUN pip install --no-cache-dir "/source[${EXTRAS}]" && rm -r /source \
    && useradd --system --create-home commissure && install -d -o commissure -m 700 /data
USER commissure
ENV COMMISSURE_HOME=/data
VOLUME /data
ENTRYPOINT ["commissure"]
