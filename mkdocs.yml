site_name: jaxpad
site_dir: build/site
# So that the pages also link to each other when opened as files.
use_directory_urls: false

nav:
  - Overview: index.md
  - Installation: installation.md
  - Guide: guide.md
  - Window products: window-products.md
  - Smooth resizing: resizing.md
  - Examples: examples.md
  - Porting: porting.md
  - Sharding: sharding.md
  - Performance: performance.md
  - Limits: limits.md
  - API reference: api.md
  - Architecture: architecture.md
  - CPU kernels: cpu.md
  - CUDA kernels: cuda.md
  - Testing: testing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            line_length: 76
            separate_signature: true
            show_root_toc_entry: false
            show_source: false
