# It needs programs that `make test` does not build, so it runs only when it is named.
collect_ignore = ["bundle_test.py"]
