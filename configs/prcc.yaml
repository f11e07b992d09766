# The paper's recipe on PRCC. Keys that are not named keep their defaults, which are the paper's.
loss:
  part: 0.1
  consistency: 0.1
