format: jb-book
root: notebooks/00_index
parts:
  - caption: The method
    numbered: 1
    chapters:
      - file: notebooks/01_data
      - file: notebooks/02_dia
      - file: notebooks/03_permutation
  - caption: The paper's experiments
    numbered: 1
    chapters:
      - file: notebooks/04_pilot
      - file: notebooks/05_validation
      - file: notebooks/06_architectures
      - file: notebooks/07_sensitivity
  - caption: The doubts
    numbered: 1
    chapters:
      - file: notebooks/08_composition
      - file: notebooks/09_encoders
      - file: notebooks/10_probes
      - file: notebooks/11_metric
      - file: notebooks/12_alarms
  - caption: What works
    numbered: 1
    chapters:
      - file: notebooks/13_benchmark
      - file: notebooks/14_real
      - file: notebooks/15_heads
      - file: notebooks/16_labels
      - file: notebooks/17_field
  - caption: The answer
    numbered: 1
    chapters:
      - file: notebooks/18_verdict
      - file: notebooks/19_capstone
  - caption: Reference
    chapters:
      - file: book/ethics
      - file: book/glossary
      - file: book/paper
      - file: book/references
      - file: book/kit
      - file: book/rubric
      - file: book/instructors
      - file: book/status
  - caption: Manual
    chapters:
      - file: book/manual/commands
      - file: book/manual/audit
      - file: book/manual/studies
      - file: book/manual/get
      - file: book/manual/data
      - file: book/manual/models
      - file: book/manual/api
      - file: book/manual/statistics
      - file: book/manual/label-statistics
      - file: book/manual/recorded
      - file: book/manual/planted
      - file: book/manual/performance
      - file: book/manual/limits
      - file: book/manual/contributing
