# Optuna's TPE with ASHA over the rate, the loss weights, the margin and the batch's shape.
trials: 30
search:
  optimizer.lr: { low: 1.0e-4, high: 2.0e-3, log: true }
  loss.part: { low: 0.001, high: 1.0, log: true }
  loss.consistency: { low: 0.001, high: 1.0, log: true }
  loss.margin: { low: 0.1, high: 0.6 }
  batch.identities: [4, 8]
  batch.instances: [2, 4, 8]
