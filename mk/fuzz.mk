# `make fuzz` runs libFuzzer on each target of tests/fuzz under ASan and UBSan, for FUZZ_SECONDS each,
# and `make fuzz-NAME` on one. It needs clang. What a run finds interesting stays in
# build/fuzz/corpus/NAME for the next, and an input that fails is left in build/fuzz/findings.

FUZZ_CC ?= $(firstword $(shell command -v clang-14) clang)
FUZZ_SECONDS ?= 600
FUZZ_CFLAGS := -O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined \
               -fno-sanitize-recover=all

FUZZ_TARGETS := $(patsubst tests/fuzz/target_%.c,%,$(wildcard tests/fuzz/target_*.c))
FUZZ_HARNESS := tests/fuzz/fuzz.c tests/fuzz/mutate.c $(FUZZ_TARGETS:%=tests/fuzz/target_%.c)
FUZZ_LINKED := $(call objects,$(FUZZ_HARNESS)) $(LM_OBJECTS) $(CORE_OBJECTS) $(EMU_OBJECTS)
FUZZ_LIBS := build/test_support.a -lcmocka $(LM_LIBS) $(SYSTEM_LIBS)

# Only the code that reads outside input, or plans from it, is instrumented. The rest is linked as
# `make` built it.
FUZZ_WATCHED := $(filter-out %_simd.c src/lm/ranks/% src/ops/gpu/% src/ops/cpu/%, \
                    $(call sources,src/base src/isa src/ops src/graph src/lm src/emu/machine)) \
                src/emu/driver/module.c src/emu/driver/listing.c $(FUZZ_HARNESS) tests/fuzz/libfuzzer.c

# Tracing the comparisons of the instruction tables' searches would take half of the time.
build/fuzz/obj/src/isa/%.o: FUZZ_TRACING := -fno-sanitize-coverage=trace-cmp
build/fuzz/obj/src/isa/cubin.o build/fuzz/obj/src/isa/cubin_kernels.o: FUZZ_TRACING :=

build/fuzz/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC $< (fuzz)"
	@$(FUZZ_CC) -Iinclude -Isrc -Itests -iquote src/lm $(PROJECT_CFLAGS) $(FUZZ_CFLAGS) \
	    -fsanitize=fuzzer-no-link $(FUZZ_TRACING) -MMD -MP -c $< -o $@

build/fuzz/fuzz: $(FUZZ_WATCHED:%.c=build/fuzz/obj/%.o) \
                 $(filter-out $(call objects,$(FUZZ_WATCHED)),$(FUZZ_LINKED)) build/test_support.a
	@echo "LD $@"
	@$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(FUZZ_LIBS)

# The targets reach inside all three libraries, so their test in `make test` is linked as they are.
$(call objects,$(FUZZ_HARNESS)): INCLUDES += -iquote src/lm
build/tests/fuzz/test_targets: $(FUZZ_LINKED) build/test_support.a
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(FUZZ_LIBS)

.PHONY: fuzz
fuzz: $(FUZZ_TARGETS:%=fuzz-%)

# Every input is written to a file, so the scratch folder is in memory if it can be.
fuzz-%: build/fuzz/fuzz
	@mkdir -p build/fuzz/corpus/$* build/fuzz/findings
	CMOCKA_TEST_ABORT=1 TMPDIR=$(firstword $(wildcard /dev/shm) /tmp) \
	    $< --$* $(CURDIR)/build/fuzz/corpus/$* \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=25 -len_control=0 -max_len=8192 \
	    -entropic_scale_per_exec_time=1 \
	    -print_final_stats=1 -artifact_prefix=$(CURDIR)/build/fuzz/findings/$*-

-include $(shell find build/fuzz/obj -name '*.d' 2>/dev/null)
