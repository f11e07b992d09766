# The training image. From the repository's root:
#   docker build -f infra/Dockerfile -t scnet .
# torch and DALI bring CUDA's libraries with them; the host supplies the driver.
FROM python:3.14-slim

# torch.compile builds its kernel launchers with a C++ compiler, and KubeRay probes with wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/scnet
RUN pip install --no-cache-dir --constraint /opt/scnet/infra/constraints.txt \
        '/opt/scnet[deepspeed,onnx,parse,tune]' \
    && useradd --create-home --uid 1000 scnet

USER 1000
WORKDIR /home/scnet
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
CMD ["scnet", "doctor"]
