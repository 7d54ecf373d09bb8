# Merge this into ~/.hermes/config.yaml.
plugins:
  enabled: [lossless-memory]
context:
  engine: lossless-memory

# Optional: sessions that are never stored. Any setting of the library can go here too.
lossless_memory:
  ignore: [cron]
