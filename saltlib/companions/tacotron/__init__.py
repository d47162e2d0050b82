"""torchaudio's Tacotron 2, with a syllable encoder, prosodic boundaries and a duration head."""
