"""Vocoders: functions from a (frames, bands) log mel to a 24 kHz waveform."""
