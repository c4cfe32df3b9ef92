# make wheel       builds the Python package, with both programs in it, into dist/

.PHONY: wheel
wheel:
	HUTCH_BUILD=$(abspath $(BUILD)) $(PYTHON) -B scripts/wheel_backend.py '$(DIST)'
