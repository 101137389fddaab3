load_from:
  - python_module:
      module_name: curation_platform.definitions
