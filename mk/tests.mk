# tests/**/test_*.c need only cmocka, and `make test` runs them. tests/**/oracle_*.{c,py} need
# outside tools, and `make test-oracles` runs them. tests/**/interop_*.py hold our model files and
# training to transformers, PEFT and llama.cpp, and `make test-interop` runs them. Every other file
# under tests/ is support code, which any test may use. Tests run from the top of the tree.

TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sm86train/tools
export SM86TRAIN_TOOLS := $(TOOLS)

TEST_SOURCES := $(call sources,tests)
named = $(foreach file,$(2),$(if $(filter $(1),$(notdir $(file))),$(file)))
UNIT_SOURCES := $(call named,test_%,$(TEST_SOURCES))
ORACLE_SOURCES := $(call named,oracle_%,$(TEST_SOURCES))
UNIT_TESTS := $(UNIT_SOURCES:%.c=build/%)
ORACLE_TESTS := $(ORACLE_SOURCES:%.c=build/%)
ORACLE_SCRIPTS := $(sort $(shell find tests -name 'oracle_*.py'))
INTEROP_SCRIPTS := $(sort $(shell find tests -name 'interop_*.py'))

build/obj/tests/%.o: INCLUDES += -Itests
ALLOCATOR := tests/support/allocator.c
build/test_support.a: $(call objects,$(filter-out $(UNIT_SOURCES) $(ORACLE_SOURCES) tests/fuzz/% \
                                                  $(ALLOCATOR),$(TEST_SOURCES)))

# Tests of the inner layers link the core statically; the others use the shared libraries.
TEST_CORE = build/core.a
build/tests/lm/% build/tests/cli/% build/tests/abi/%: TEST_CORE = -lsm86train-lm -lsm86train

build/tests/%: build/obj/tests/%.o build/test_support.a build/core.a | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) build/test_support.a -Llib $(TEST_CORE) \
	    -Wl,--as-needed $(if $(EMU_OBJECTS),-lsm86emu) -Wl,--disable-new-dtags,-rpath,$(CURDIR)/lib \
	    -lcmocka -lyaml -ljansson $(SYSTEM_LIBS)

# These tests count the process's allocations, and make them fail.
$(addprefix build/tests/,graph/test_allocation graph/test_failures graph/test_sharing lm/test_allocation): \
    $(call objects,$(ALLOCATOR))
$(call objects,$(ALLOCATOR)): FILE_CFLAGS := -fno-sanitize=all -fno-builtin

# Otherwise make would take them for steps on the way to run/..., and delete them.
TEST_PROGRAMS := $(UNIT_TESTS) $(ORACLE_TESTS)
$(TEST_PROGRAMS): build/%: build/obj/%.o

.PHONY: test test-oracles test-interop
test: $(UNIT_TESTS:%=run/%)
test-oracles: $(ORACLE_TESTS:%=run/%) $(ORACLE_SCRIPTS:%=run/%)
test-interop: $(INTEROP_SCRIPTS:%=run/%)

# The tests of extreme values, edges and ties, through PTX and cuBLASLt. They are too slow for CI.
.PHONY: test-backends
test-backends: $(addprefix build/tests/,ops/oracle_known_faults ops/test_extremes ops/test_edges \
                                        graph/test_ties)
	SM86TRAIN_TEST_SWEEP=1 $<

run/%.py: %.py all
	$(firstword $(wildcard $(TOOLS)/python/bin/python) python3) $<

run/%: % all
	$<
