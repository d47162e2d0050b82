"""F5-TTS with LoRA, the paper's backbone, built on the DiT of the f5-tts package."""
