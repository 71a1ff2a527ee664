# The same requirements as pyproject.toml; a test keeps the two in step.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - filelock>=3.13
      - foolbox>=3.3.4
      - jinja2>=3.1
      - matplotlib>=3.9
      - numba>=0.61
      - numpy>=2.0
      - pandas>=2.2
      - pillow>=10.3
      - pooch>=1.8
      - pyarrow>=16
      - pydantic>=2.9
      - rich>=13
      - ruamel.yaml>=0.18
      - safetensors>=0.4
      - scipy>=1.13,<2
      - seaborn>=0.13.2
      - simplejpeg>=1.8
      - snakemake>=9.27
      - snakemake-executor-plugin-slurm>=2.8
      - torch>=2.11
      - torchvision>=0.26
      - tqdm>=4.66
      - typer>=0.12
