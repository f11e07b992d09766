"""The ranks of a job: starting them, their collectives, and noticing when one is gone."""
