# Tests of the CPU kernels that need a build for each vector set.

build/test_support.a: $(patsubst %,build/obj/tests/cpu/vector_probe_simd.%.o, \
                                 $(filter-out portable,$(SIMD_SETS)))

# `make test-simde` runs the AVX-512 kernels on a processor with only AVX2. They are built on
# SIMDe's intrinsics (libsimde-dev), so it checks their logic, but not their machine code.
SIMD_CFLAGS_simde := -DSIMD_AVX512 -mavx2 -mfma -mf16c -Itests/cpu/simde -Wno-psabi -O1 -g0
$(eval $(call simd_rule,simde))

SIMDE_OBJECTS := $(CORE_OBJECTS:.avx512.o=.simde.o) build/obj/tests/cpu/vector_probe_simd.simde.o
SIMDE_TESTS := build/simde/cpu/test_vector build/simde/cpu/test_kernels build/simde/cpu/test_products build/simde/ops/test_ops

$(SIMDE_TESTS): build/simde/%: build/obj/tests/%.o $(SIMDE_OBJECTS) build/test_support.a
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--wrap=cpu_widest_vector_set -lcmocka -lyaml $(SYSTEM_LIBS)

.PHONY: test-simde
test-simde: $(SIMDE_TESTS)
	set -e; for test in $^; do SM86TRAIN_TEST_FILTER='cpu-avx512*-3' $$test; done
