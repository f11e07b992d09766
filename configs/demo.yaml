# What `scnet demo` lays over `cpu`: a tiny backbone, from scratch, so that nothing is downloaded.
data:
  height: 64
  width: 32
model:
  backbone: test_resnet
  pretrained: false
optimizer:
  lr: 3.0e-3
train:
  epochs: 12
  eval_every: 4
