# The paper's recipe beside `plus` and CAL. The epochs are written for the `cpu` preset.
variants:
  paper: {}
  plus: { config: plus }
  plus-short: { config: plus, train.epochs: 3 }
  cal: { config: cal, train.epochs: 10 }
