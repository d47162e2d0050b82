"""The small voice, which learns intelligible Korean from ten minutes of speech on one CPU core."""
