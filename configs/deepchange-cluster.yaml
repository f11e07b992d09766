# DeepChange for 8 GPUs: eight times the paper's batch, and its rate times the square root of 8.
batch:
  identities: 32
  instances: 8
optimizer:
  lr: 1.0e-3
train:
  eval_every: 5
  checkpoint_every: 500
