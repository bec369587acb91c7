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
  local_extensions:
    no_thebe: tools
  config:
    html_static_path: [book/_static]
    html_css_files: [book.css]
    add_module_names: false
    nb_execution_raise_on_error: true
    nb_render_markdown_format: myst
    myst_heading_anchors: 2
    autodoc_typehints: none
    autodoc_member_order: bysource
    default_role: literal
    html_context:
      default_mode: auto
