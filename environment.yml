# The packages that `make study` uses: pyproject.toml lists them, requirements.lock pins them.
name: salt
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint requirements.lock
      - --editable .[f5,tacotron2]
