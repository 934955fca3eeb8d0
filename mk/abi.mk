# The guard on the ABI. `make abi-check` holds each frozen library against its baseline and its list
# of symbols in lib/. Any change fails, an addition too, until `make abi-baseline` records it.
# `make bindings` writes the declarations of the Python and Rust bindings from the headers.

FROZEN := sm86train sm86train-lm
ABI_HEADERS := include/sm86train
list_symbols = nm -D --defined-only --with-symbol-versions $(1) | awk '$$2 != "A" { print $$3 }' | \
               LC_ALL=C sort

# Only what the public headers can reach, with nothing of the machine that built it.
build/abi/%.abi: lib/lib%.so.$(ABI_MAJOR)
	@mkdir -p $(@D)
	abidw --headers-dir $(ABI_HEADERS) --drop-private-types --exported-interfaces-only \
	    --drop-undefined-syms --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
	    --no-parameter-names --short-locs --type-id-style hash --out-file $@ $<
	@grep -q '<data-member' $@ || { echo "$< must be built with -g"; exit 1; }

.PHONY: abi-check abi-baseline bindings bindings-check
abi-check: $(FROZEN:%=build/abi/%.abi)
	@for name in $(FROZEN); do \
	    $(call list_symbols,lib/lib$$name.so.$(ABI_MAJOR)) | diff -u lib/$$name.symbols - && \
	    abidiff --harmless lib/$$name.abi build/abi/$$name.abi || \
	    { echo "lib$$name has changed: see Compatibility in docs/api.md"; exit 1; }; \
	done

abi-baseline: $(FROZEN:%=build/abi/%.abi)
	cp $^ lib/
	for name in $(FROZEN); do \
	    $(call list_symbols,lib/lib$$name.so.$(ABI_MAJOR)) > lib/$$name.symbols; \
	done

GENERATE = $(firstword $(wildcard $(TOOLS)/python/bin/python) python3) -B bindings/generate/generate.py
bindings:
	$(GENERATE)

bindings-check:
	$(GENERATE) --check
