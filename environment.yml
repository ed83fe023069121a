name: drip-odl
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - astra-toolbox>=2.5
  - pytorch>=2.11
  - numpy>=2
  - scipy
  - pip
  - pip:
      # Brings ODL 1.0 and the rest from PyPI; conda-forge's ODL is older.
      - --editable .[test]
