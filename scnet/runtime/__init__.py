"""All that it takes to turn an image file into an embedding.

A copy of this package goes into every registered model, under a name of its own. So it imports
nothing else of scnet, and its own modules by relative names.
"""
