# A Dask scheduler, one worker for each GPU of this machine, and gpu-dr as their client.
# Whoever reaches a scheduler can run code on its workers, so no port is published.
name: gpu-dr

x-container: &container
  image: gpu-dr:cuda
  pull_policy: never
  user: "${GPU_DR_USER:?set it to $$(id -u):$$(id -g)}"
  init: true
  volumes:
    - type: bind
      source: "${GPU_DR_FOLDER:?set it to the absolute path of the folder with your recordings}"
      target: /data

x-gpus: &gpus
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: all
          capabilities: [gpu]

services:
  scheduler:
    <<: *container
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cuda
      args:
        CUDA: "${CUDA:-13}"
        RAPIDS: "${RAPIDS:-false}"
    entrypoint: [dask, scheduler]
    command: [--port, "8786", --no-dashboard]

  workers:
    <<: *container
    deploy: *gpus
    depends_on: [scheduler]
    entrypoint: [dask, cuda, worker]
    command: ["tcp://scheduler:8786"]
    shm_size: 1gb

  gpu-dr:
    <<: *container
    deploy: *gpus
    depends_on: [workers]
    profiles: [client]

networks:
  default:
    internal: true
