"""Reading-guided speech tokens: a language model from written text and a guide to discrete speech."""
