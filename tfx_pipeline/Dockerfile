# The pipeline's tasks, on Kubeflow or Vertex. Build it from the repository's top folder:
#   docker build -f tfx_pipeline/Dockerfile -t a2dcdr-pipeline .
# For GPUs, add: --build-arg MORE='tensorflow[and-cuda]'
# Some of TFX's dependencies need a compiler, and on Python 3.11 only uv will install it.
FROM python:3.11-bookworm AS build
ARG MORE=""
COPY . /source
RUN pip install uv \
    && python -m venv /opt/a2dcdr \
    && uv pip install --python /opt/a2dcdr/bin/python --no-cache --compile-bytecode \
        --constraints /source/constraints/tfx-1.16-python-3.11.txt \
        "/source[kubeflow,s3]" $MORE

FROM python:3.11-slim-bookworm
COPY --from=build /opt/a2dcdr /opt/a2dcdr
ENV PATH=/opt/a2dcdr/bin:$PATH HOME=/tmp
USER 1000:1000
ENTRYPOINT ["a2dcdr"]
