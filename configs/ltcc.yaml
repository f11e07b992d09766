# The paper's recipe on LTCC. Keys that are not named keep their defaults, which are the paper's.
loss:
  part: 0.01
  consistency: 0.01
