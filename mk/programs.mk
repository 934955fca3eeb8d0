# The command-line program and the examples. They see only the public headers.

CLI_OBJECTS := $(call objects,$(call sources,src/cli))
CLI_LIBS := -lyaml -ldl -lm
EXAMPLES := $(patsubst examples/%.c,build/bin/%,$(wildcard examples/*.c))
PROGRAMS := $(if $(CLI_OBJECTS),build/bin/sm86train) $(EXAMPLES)

LINK_PROGRAM = $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) -Llib -lsm86train-lm -lsm86train \
               -Wl,-rpath,'$$ORIGIN/../../lib'

$(CLI_OBJECTS): INCLUDES = -Iinclude
build/obj/examples/%.o: INCLUDES = -Iinclude

build/bin/sm86train: $(CLI_OBJECTS) | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_PROGRAM) $(CLI_LIBS)

$(EXAMPLES): build/bin/%: build/obj/examples/%.o | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_PROGRAM) -ldl -lm
