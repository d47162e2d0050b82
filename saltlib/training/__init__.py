"""The trainer that all models share, and its batches, settings and output directory."""
