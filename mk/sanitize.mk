# `make test-sanitizers` runs the tests of `make test` in four builds: gcc's and clang's, each with
# ASan and UBSan, and with TSan. `make test-clang-thread` is one of them, and ONLY='graph/% %/test_pool'
# chooses tests. `make coverage` counts the lines of src/ that the tests run in the first build.
# Tests name build/ and lib/, so each build has a copy of the tree, in build/COMPILER-SANITIZER.

SANITIZED_BUILDS := gcc-address clang-address gcc-thread clang-thread
ONLY ?= %
LEAST_COVERAGE := 90
GCOV ?= gcov

SANITIZE_address := -fsanitize=address,undefined,float-cast-overflow
SANITIZE_thread := -fsanitize=thread
SANITIZE_gcc-address := --coverage -fprofile-update=single
SANITIZED_LEVEL ?= -O1
SANITIZED_CXX_gcc := g++
SANITIZED_CXX_clang := clang++

# A finding ends its process, with a status that none of our programs gives. Tests ask for more
# memory than there is, and start threads in forked children.
ON_FINDING ?= halt_on_error=1
SANITIZER_OPTIONS := $(ON_FINDING):exitcode=66:allocator_may_return_null=1
SANITIZER_ENVIRONMENT := ASAN_OPTIONS=$(SANITIZER_OPTIONS) \
                         UBSAN_OPTIONS=$(SANITIZER_OPTIONS):print_stacktrace=1 \
                         TSAN_OPTIONS=$(SANITIZER_OPTIONS):die_after_fork=0

COPIED := $(filter-out build lib local.mk out,$(wildcard *))
compiler_of = $(firstword $(subst -, ,$(1)))
sanitizer_of = $(lastword $(subst -, ,$(1)))

.PHONY: test-sanitizers test-failures coverage coverage-report $(SANITIZED_BUILDS:%=test-%) $(SANITIZED_BUILDS:%=copy-%)
test-sanitizers: $(SANITIZED_BUILDS:%=test-%)

# The copies keep their times, so only what changed is built again. A sanitizer's dlopen hides who
# called it, and so honours only the older kind of run path. SHA-256 is left plain: every build plan
# hashes its whole program, which would take minutes.
$(SANITIZED_BUILDS:%=copy-%): copy-%:
	@mkdir -p build/$*/lib
	@cd build/$* && rm -rf $(COPIED)
	@tar -c --format=posix --exclude=target --exclude='*.so' --exclude='*.so.*' $(COPIED) lib | tar -x -C build/$*
	@printf '%s\n' 'CC = $(filter %ccache,$(CC)) $(call compiler_of,$*)' \
	    'CXX = $(SANITIZED_CXX_$(call compiler_of,$*))' \
	    'CFLAGS = $(SANITIZED_LEVEL) -g1 -fno-omit-frame-pointer $(SANITIZE_$(call sanitizer_of,$*)) $(SANITIZE_$*)' \
	    'build/obj/src/base/sha256.o: CFLAGS = -O2 -g1' \
	    'LDFLAGS = -Wl,--disable-new-dtags' > build/$*/local.mk

$(SANITIZED_BUILDS:%=test-%): test-%: copy-%
	$(SANITIZER_ENVIRONMENT) $(MAKE) -C build/$* \
	    $(addprefix run/,$(filter $(ONLY:%=build/tests/%),$(UNIT_TESTS)))

# What `make test` only samples: each failure of an allocation or a driver call, and a long run.
test-failures: export SM86TRAIN_TEST_SWEEP ?= 1
test-failures: $(addprefix run/build/tests/,graph/test_failures.stripped graph/test_allocation \
                                            lm/test_allocation)

# Every build plan hashes its program, most of which is debugging information.
build/tests/graph/test_failures.stripped: build/tests/graph/test_failures
	@strip -o $@ $<

coverage:
	@rm -f $(shell find build/gcc-address -name '*.gcda' 2>/dev/null)
	$(MAKE) test-gcc-address
	$(MAKE) coverage-report

# The lines that never ran are listed in build/uncovered.txt.
coverage-report:
	@cd build/gcc-address && find build/obj -name '*.gcno' -exec $(GCOV) --stdout {} + 2>/dev/null | \
	    awk -v least=$(LEAST_COVERAGE) -v uncovered=$(CURDIR)/build/uncovered.txt -f mk/coverage.awk
