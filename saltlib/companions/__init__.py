"""The companion systems, which `models.registry` loads like any other backbone."""
