"""Tokenization of a whole corpus: token counts, schemes fitted to its text or speech, and export."""
