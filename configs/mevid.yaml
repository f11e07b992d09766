# MEVID, prepared with --frames 16. Lay a recipe over it, as in `--config mevid vit`.
# Alone, it trains ResNet-50 on the raw stream, which needs no masks.
data:
  height: 256
  width: 128
batch:
  identities: 8
  instances: 4
model:
  streams: [raw]
train:
  epochs: 20
  eval_every: 2
