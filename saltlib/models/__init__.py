"""Backbones (tokens to mels) and vocoders (mels to waveforms)."""
