name: drip-odl
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      # PyPI has the current ODL, ASTRA and torch for this Python.
      - --editable .[test]
