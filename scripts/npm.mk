# make npm         packs the Node package, with the programs in it, into dist/

.PHONY: npm
npm: all
	HUTCH_BUILD=$(abspath $(BUILD)) $(PYTHON) -B scripts/npm_package.py '$(DIST)'
