# The versions known to work. conda picks a CUDA build of pytorch where it sees a GPU driver.
# "make env" then installs this package, and what only pip has, under constraints.txt.
name: fairfer
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - actionlint=1.7
  - altair=6.3
  - beautifulsoup4=4.15
  - filelock=4.2
  - ipykernel=7.4
  - jinja2=3.1
  - jupyter-book=1.0
  - jupytext=1.19
  - numba=0.68
  - numpy=2.5
  - openpyxl=3.1
  - pandas=3.0
  - papermill=2.7
  - pillow=12.3
  - pyarrow=25.0
  - pydantic=2.14
  - pytorch=2.13
  - pyyaml=6.0
  - safetensors=0.8
  - scikit-learn=1.9
  - scipy=1.18
  - timm=1.0
  - torchvision=0.28
  - tqdm=4.70
  - vl-convert-python=1.9
