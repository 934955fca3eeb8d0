# `make` builds the libraries in lib/ and the programs in build/bin/, which run in place.
# Settings of your own (CC, CFLAGS, TOOLS) may go in local.mk.
-include local.mk

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 \
            -Wno-missing-field-initializers $(if $(WERROR),-Werror)
# Contraction is off so that every rounding is written in the source, whatever the compiler.
PROJECT_CFLAGS := -std=c11 -D_GNU_SOURCE -fPIC -fvisibility=hidden -ffp-contract=off \
                  -fno-math-errno -pthread $(WARNINGS)
INCLUDES = -Iinclude -Isrc
SYSTEM_LIBS := -pthread -ldl -lm
ABI_MAJOR := 1

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,build/obj/%.o,$(1))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean

include mk/libraries.mk mk/programs.mk mk/tests.mk mk/vector_tests.mk
include mk/lint.mk mk/bench.mk mk/gpu_check.mk mk/install.mk mk/abi.mk mk/fuzz.mk mk/sanitize.mk

all: $(LIBRARIES) $(PROGRAMS)

COMPILE = $(CC) $(INCLUDES) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(FILE_CFLAGS) -MMD -MP

build/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(COMPILE) -c $< -o $@

clean:
	rm -rf build bindings/rust/target lib/*.so lib/*.so.*

-include $(shell find build/obj -name '*.d' 2>/dev/null)
