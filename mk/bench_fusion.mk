# `make bench-fusion` counts, in the emulator, the launches and bytes that fusion saves.

build/bench/fusion: build/obj/bench/fusion.o | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_PROGRAM) -lsm86emu

.PHONY: bench-fusion
bench-fusion: build/bench/fusion
	$<
