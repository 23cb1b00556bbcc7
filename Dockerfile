# Weft on NVIDIA's CUDA image, laid out as the MDH generator's users know it. See docs/container.md.
ARG CUDA_IMAGE=nvidia/cuda:13.0.2-devel-ubuntu24.04
FROM $CUDA_IMAGE
COPY . /usr/src/weft
RUN /usr/src/weft/scripts/install && rm -rf /usr/src/weft /var/lib/apt/lists/*
WORKDIR /CUDAAA
CMD ["bash"]
