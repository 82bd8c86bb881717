site_name: nsopt
hooks: [docs/site_hooks.py]
exclude_docs: "*.py*"
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
