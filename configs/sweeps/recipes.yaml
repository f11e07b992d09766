# The paper's recipe beside `plus` and CAL. CAL's epochs are written for the `cpu` preset.
variants:
  paper: {}
  plus: { config: plus }
  cal: { config: cal, train.epochs: 10 }
