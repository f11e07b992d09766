# Small enough to train on a laptop in minutes.
data:
  height: 96
  width: 48
batch:
  identities: 8
  instances: 4
model:
  backbone: resnet18.tv_in1k
optimizer:
  warmup: 1
  milestones: [8]
  span: 10
train:
  epochs: 10
  eval_every: 2
  checkpoint_every: 100
  log_every: 10
