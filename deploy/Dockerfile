# From the repository's root: docker build --file deploy/Dockerfile --tag prebrief .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/prebrief \
    && /opt/prebrief/bin/pip install --no-cache-dir --constraint constraints.txt ".[all]"

FROM ${BASE}
RUN useradd --uid 10001 --create-home --home-dir /var/lib/prebrief --shell /usr/sbin/nologin prebrief
COPY --from=build /opt/prebrief /opt/prebrief
# The vocabularies and the word vectors come in the packages, so nothing is ever downloaded.
ENV PATH=/opt/prebrief/bin:$PATH \
    PREBRIEF_OFFLINE=1 \
    PREBRIEF_LOG_FORMAT=json
USER 10001
WORKDIR /var/lib/prebrief
EXPOSE 8000
ENTRYPOINT ["prebrief"]
CMD ["worker"]
