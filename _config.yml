title: parl-lite
author: the parl-lite contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", _build, runs]

execute:
  execute_notebooks: cache  # make book fills the cache from the test run
  timeout: 600

html:
  use_issues_button: false
  use_repository_button: false

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx_exercise
    - sphinx-mathjax-offline
  config:
    nb_execution_raise_on_error: true
    nb_render_markdown_format: myst
    myst_heading_anchors: 2
    autodoc_typehints: none
    autodoc_member_order: bysource
    default_role: literal
    html_context:
      default_mode: auto
