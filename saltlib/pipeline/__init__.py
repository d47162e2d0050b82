"""Resumable jobs, their executor, the artifact cache and stage versions. Imports no model."""
