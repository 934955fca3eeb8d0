# Benchmarks of the CPU device beside PyTorch. Each script takes --help, and BENCH_FLAGS passes
# options on: make bench-cpu BENCH_FLAGS='--threads 1 tiny'

BENCH_PYTHON = $(firstword $(wildcard $(TOOLS)/python/bin/python) python3)

build/bench/fma_peak: build/obj/bench/fma_peak.o $(SIMD_SETS:%=build/obj/bench/fma_peak_simd.%.o) \
                      build/core.a
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lyaml $(SYSTEM_LIBS)

build/bench/cpu_scaling: build/obj/bench/cpu_scaling.o | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_PROGRAM)

# Its peers come from `./bootstrap peers`.
.PHONY: bench-cpu
bench-cpu: all build/bench/fma_peak build/bench/cpu_scaling
	$(BENCH_PYTHON) -B bench/cpu.py $(BENCH_FLAGS)

# Each hot kernel beside its peers, counted and modelled. It needs `./bootstrap tools`, and takes a
# filter: make bench-sm86 BENCH_FLAGS='streams --only rope'
.PHONY: bench-sm86
bench-sm86: all
	$(BENCH_PYTHON) -B bench/sm86.py $(BENCH_FLAGS)

# The emulator beside the CPU device.
.PHONY: bench-emulator
bench-emulator: all
	$(BENCH_PYTHON) -B bench/emulator.py $(BENCH_FLAGS)

# `make bench-fusion` counts, in the emulator, the launches and bytes that fusion saves.
build/bench/fusion: build/obj/bench/fusion.o | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_PROGRAM) -lsm86emu

.PHONY: bench-fusion
bench-fusion: build/bench/fusion
	$<

# The tokenizer beside the `tokenizers` library.
.PHONY: bench-tokenizer
bench-tokenizer: $(LIBRARIES)
	$(BENCH_PYTHON) -B bench/tokenizer.py $(BENCH_FLAGS)

# A step of a small MLP beside PyTorch's, on one thread.
build/bench/mlp_step: build/obj/bench/mlp_step.o | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_PROGRAM)

.PHONY: bench-mlp
bench-mlp: build/bench/mlp_step
	$(BENCH_PYTHON) -B bench/mlp.py $(BENCH_FLAGS)

# `make bench-call` times one small op from C and from Python.
build/bench/call: build/obj/bench/call.o | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_PROGRAM) -lm

.PHONY: bench-call
bench-call: build/bench/call
	PYTHONPATH=bindings/python $(BENCH_PYTHON) -B bench/call.py

# Two ranks beside one, and the memory that sharding saves. It needs Open MPI.
.PHONY: bench-ranks
bench-ranks: all
	$(BENCH_PYTHON) -B bench/ranks.py $(BENCH_FLAGS)
