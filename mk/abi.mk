# The guard on the ABI. `make abi-check` holds each frozen library against its baseline and its list
# of symbols in lib/. Any change fails, an addition too, until `make abi-baseline` records it.
# `make bindings` writes the declarations of the Python and Rust bindings from the headers.

FROZEN := sm86train sm86train-lm
# abidiff does not see enumerators. The bindings have them all, and are checked against the headers.
LIST_CONSTANTS := grep '^SM86T_' bindings/python/sm86train/_c.py | grep -v _VERSION | LC_ALL=C sort
list_symbols = nm -D --defined-only --with-symbol-versions $(1) | awk '$$2 != "A" { print $$3 }' | \
               LC_ALL=C sort

# Only what the public headers can reach, with nothing of the machine that built it. Headers are
# given by path, since by name alone src/graph/graph.h would count as one.
build/abi/%.abi: lib/lib%.so.$(ABI_MAJOR)
	@mkdir -p $(@D)
	@abidw $(HEADERS:%=--header-file %) --drop-private-types --exported-interfaces-only \
	    --drop-undefined-syms --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
	    --no-parameter-names --short-locs --type-id-style hash --out-file $@ $<
	@grep -q '<data-member' $@ || { echo "$< must be built with -g"; exit 1; }

.PHONY: abi-check abi-baseline bindings
abi-check: $(FROZEN:%=build/abi/%.abi)
	@$(LIST_CONSTANTS) | diff -u lib/constants.txt -
	@for name in $(FROZEN); do \
	    $(call list_symbols,lib/lib$$name.so.$(ABI_MAJOR)) | diff -u lib/$$name.symbols - && \
	    abidiff --harmless lib/$$name.abi build/abi/$$name.abi || \
	    { echo "lib$$name has changed: see Compatibility in docs/api.md"; exit 1; }; \
	done

abi-baseline: $(FROZEN:%=build/abi/%.abi) bindings
	cp $(filter %.abi,$^) lib/
	$(LIST_CONSTANTS) > lib/constants.txt
	for name in $(FROZEN); do \
	    $(call list_symbols,lib/lib$$name.so.$(ABI_MAJOR)) > lib/$$name.symbols; \
	done

GENERATE = $(firstword $(wildcard $(TOOLS)/python/bin/python) python3) -B bindings/generate/generate.py
bindings:
	$(GENERATE)
