# An alternative to the .venv that make builds. While this environment is active, make uses it.
name: escape-room
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - make
  - jupyterlab
  - ipykernel
  - papermill
  - pandas>=3
  - seaborn
  - statsmodels
  - python-dotenv
  - pip
  # conda-forge's builds of the SDKs are major versions behind, so those come from pip.
  - pip:
      - google-generativeai
      - -e .[dask,dev]
