"""Using a trained model: embedding, search and export."""
