# Gives the host's GPUs to the services that compute. Set TORCH=cu130 in docker/.env too.
services:
  code:
    gpus: all
  curate:
    gpus: all
