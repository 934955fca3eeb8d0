# `make -j lint` checks the style of every file, and keeps stamps so that it checks only what changed.
# clang-format and clang-tidy differ from one version to the next, so version 14 is used if it is
# there. `./bootstrap test` installs all of these tools.

lint_tool = $(firstword $(wildcard $(TOOLS)/lint/bin/$(1)) $(shell command -v $(1)-14) $(1))
CLANG_FORMAT ?= $(call lint_tool,clang-format)
CLANG_TIDY ?= $(call lint_tool,clang-tidy)
RUFF ?= $(call lint_tool,ruff)
MYPY ?= $(call lint_tool,mypy)
SHELLCHECK ?= shellcheck
CARGO ?= PATH="$$PATH:$(TOOLS)/rust/bin" cargo

lint_files = $(sort $(shell find include src examples tests bench mk bindings/generate bindings/python \
                            -name '$(1)' 2>/dev/null))
LINT_C := $(call lint_files,*.c)
LINT_CXX := $(call lint_files,*.cpp)
LINT_H := $(call lint_files,*.h)
LINT_PYTHON := $(call lint_files,*.py)
LINT_SHELL := bootstrap .ci/run $(call lint_files,*.sh)

.PHONY: lint
lint: $(addprefix build/lint/,format layers contracts python rust shell \
                              $(LINT_C:%=%.tidy) $(LINT_CXX:%=%.tidy))

STAMP = @mkdir -p $(@D) && touch $@

build/lint/format: $(LINT_C) $(LINT_CXX) $(LINT_H) .clang-format
	@echo "FORMAT"
	@$(CLANG_FORMAT) --dry-run --Werror $(filter %.c %.cpp %.h,$(if $(filter .clang-format,$?),$^,$?))
	$(STAMP)

build/lint/layers: $(filter src/% examples/% include/%,$(LINT_C) $(LINT_CXX) $(LINT_H)) \
                   mk/layers.awk
	@echo "LAYERS"
	@awk -f mk/layers.awk $(filter-out %.awk,$^)
	$(STAMP)

build/lint/contracts: $(filter include/%,$(LINT_H)) mk/reference.awk
	@echo "CONTRACTS"
	@awk -v strict=1 -f mk/reference.awk $(filter %.h,$^) > /dev/null
	$(STAMP)

build/lint/python: $(LINT_PYTHON) ruff.toml mypy.ini
	@echo "RUFF, MYPY"
	@$(RUFF) check --quiet $(LINT_PYTHON)
	@$(RUFF) format --quiet --diff $(LINT_PYTHON)
	@$(MYPY) --no-error-summary $(filter-out tests/%,$(LINT_PYTHON))
	$(STAMP)

# Checking links nothing, so the libraries need not be built.
build/lint/rust: $(shell find bindings/rust -name target -prune -o -type f -print)
	@echo "RUSTFMT, CLIPPY"
	@cd bindings/rust && $(CARGO) fmt --check && SM86TRAIN_LIB_DIR=$(CURDIR)/lib $(CARGO) clippy \
	    --quiet --all-targets --all-features --target-dir $(CURDIR)/build/cargo -- -D warnings
	$(STAMP)

build/lint/shell: $(LINT_SHELL)
	@echo "SHELLCHECK"
	@$(SHELLCHECK) $^
	$(STAMP)

TIDY_CFLAGS := -std=c11 -D_GNU_SOURCE -Iinclude -Isrc -Itests -iquote src/lm
# The paths that the analyser explores in one function. Its default takes ten times as long.
TIDY_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=25000

# It counts the warnings that it hides in system headers aloud, so its output is shown on failure.
build/lint/%.c.tidy: %.c .clang-tidy
	@echo "TIDY $<"
	@mkdir -p $(@D)
	@$(CC) $(TIDY_CFLAGS) -MM -MP -MT $@ -MF $@.d $<
	@$(CLANG_TIDY) --quiet $< -- $(TIDY_CFLAGS) $(TIDY_BUDGET) > $@ 2>&1 || { cat $@; exit 1; }

build/lint/%.cpp.tidy: %.cpp .clang-tidy
	@echo "TIDY $<"
	@mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $< -- -std=c++11 -Iinclude $(TIDY_BUDGET) > $@ 2>&1 || { cat $@; exit 1; }

-include $(shell find build/lint -name '*.tidy.d' 2>/dev/null)
