"""Synthesis of waveforms from a checkpoint, and the bundled checkpoint."""
