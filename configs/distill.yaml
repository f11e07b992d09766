# A ResNet-18 for live video, taught by --model.teacher MODEL. It reads no labels, so crops that
# were prepared with `--layout unlabelled` can be among its stores.
data:
  height: 96
  width: 48
batch:
  identities: 16
  instances: 2
  fit: true
augment:
  erase: 0
  jitter: 0.3
  shift_hues: true
model:
  backbone: resnet18.tv_in1k
  streams: [raw]
  stripes: 3
  method: scnet.methods.distill.Distillation
optimizer:
  lr: 1.0e-3
  schedule: cosine
  warmup: 1
  span: 10
train:
  steps: 1200
  eval_every: 10
  checkpoint_every: 100
  log_every: 10
