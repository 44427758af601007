site_name: gpu_dr
site_description: Dimensionality reduction of large PIV image and velocity stacks
use_directory_urls: false  # so that the built site opens from a folder

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Start:
      - A first run: index.md
      - Install: install.md
      - Coming from other tools: recipes.md
  - Jobs:
      - From vectors to a paper's figures: flow.md
      - Cleaning images: background.md
      - Modes and manifolds: methods.md
      - Choosing a method: choosing.md
      - The paper's cases: paper.md
      - Compressing a record: compression.md
      - Regimes from a few samples: regimes.md
  - Files:
      - File formats: formats.md
      - Stored files and faults: stored-files.md
  - Speed and size:
      - GPUs: gpu.md
      - Large records and clusters: scale.md
      - Containers and Slurm: containers.md
      - Performance: performance.md
      - Profiling and benchmarks: profiling.md
  - Reference:
      - Python: reference.md
      - Command line: commands.md
      - The batched LASSO: lasso.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

hooks: [docs/command_help.py]
exclude_docs: |
  *.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_", "!^from_state$"]
            heading_level: 3
            inherited_members: false
            members_order: source
            merge_init_into_class: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
