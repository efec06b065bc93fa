# python/tests/test_install.py builds this against the installed library. Here it gets the warnings and the linter.
executable('threads', 'threads.c', include_directories: public_headers, link_with: library,
  dependencies: dependency('threads'))
