# make check    the tests that need no guest, download or second build; tests/pytest.ini has the marks

.PHONY: check

# Many tests wait for a deadline, so there are more workers than cores.
check: all
	$(MAKE) test J=$$((2 * $$(nproc))) T='-q -m "not guest and not download and not slow" $(T)'
