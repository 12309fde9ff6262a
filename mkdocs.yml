site_name: thalweg
theme:
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]
validation: {anchors: warn, omitted_files: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]
nav:
  - index.md
  - Tutorials: [tutorials/table.md, tutorials/minimising.md, tutorials/comparing.md]
  - How to:
      - tables.md
      - density.md
      - supervised.md
      - optimisation.md
      - frameworks.md
      - choosing.md
      - studies.md
      - scaling.md
  - Reference:
      - methods.md
      - formulas.md
      - files.md
      - glossary.md
      - api/models.md
      - api/optimisation.md
      - api/studies.md
  - Results: [benchmarks.md, table-results.md, likelihoods.md, thesis-results.md, thesis.md]
  - Contributing: [contributing.md, architecture.md, extending.md]
