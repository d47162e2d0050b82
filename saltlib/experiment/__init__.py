"""Profiles, run specs and the stages that train and evaluate them. Imports no matplotlib or IPython."""
