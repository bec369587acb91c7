format: jb-book
root: book/index
parts:
  - caption: Chapters
    chapters:
      - file: notebooks/quick_start
  - caption: Manual
    chapters:
      - file: book/results
      - file: book/worlds
      - file: book/commands
      - file: book/settings
      - file: book/traces
      - file: book/your_own
      - file: book/api
      - file: book/contributing
