# The best cheap recipe for a CNN. Lay it over any other preset. It needs no masks, and uses them
# where people change clothes.
batch:
  fit: true
augment:
  recolour: auto
  jitter: 0.1
model:
  streams: [raw]
  pooling: gem
  classifier: bnneck
  classifier_bias: false
  classifier_std: 0.001
loss:
  smoothing: 0.2
optimizer:
  lr: 7.0e-4
  schedule: cosine
train:
  epochs: 60%
