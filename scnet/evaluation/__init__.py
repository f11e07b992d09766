"""Embedding images, and scoring the embeddings under a protocol."""
