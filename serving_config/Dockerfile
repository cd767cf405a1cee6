# The ranking service, without TFX. Build it from the repository's top folder:
#   docker build -f serving_config/Dockerfile -t a2dcdr .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/a2dcdr \
    && /opt/a2dcdr/bin/pip install --no-cache-dir \
        --constraint /source/constraints/tfx-1.16-python-3.11.txt /source

FROM python:3.11-slim-bookworm
COPY --from=build /opt/a2dcdr /opt/a2dcdr
# A root at a URI is mirrored in the cache. Without Valkey, put XDG_STATE_HOME on a volume.
ENV PATH=/opt/a2dcdr/bin:$PATH XDG_CACHE_HOME=/tmp/cache
USER 1000:1000
EXPOSE 8500 8501
ENTRYPOINT ["a2dcdr"]
CMD ["serve", "--root=/model", "--host=0.0.0.0", "--rest-port=8501"]
