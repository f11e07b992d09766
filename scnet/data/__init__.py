"""Data sets: preparing a store, its splits and protocol, and loading batches from it."""
