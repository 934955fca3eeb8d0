# The command-line program and the examples. They see only the public headers.

CLI_OBJECTS := $(call objects,$(call sources,src/cli))
CLI_LIBS := -lyaml -ldl -lm
EXAMPLES := $(patsubst examples/%.c,build/bin/%,$(wildcard examples/*.c))
# Nothing else needs a C++ compiler, so without one these are left out.
CXX_EXAMPLES := $(if $(shell command -v $(lastword $(CXX))), \
                     $(patsubst examples/%.cpp,build/bin/%,$(wildcard examples/*.cpp)))
PROGRAMS := $(if $(CLI_OBJECTS),build/bin/sm86train) $(EXAMPLES) $(CXX_EXAMPLES)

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

CXXFLAGS ?= $(CFLAGS)
$(CXX_EXAMPLES): build/bin/%: examples/%.cpp $(wildcard include/sm86train/*.h) | $(LIBRARIES)
	@mkdir -p $(@D)
	@echo "CXX $<"
	@$(CXX) -std=c++11 -Iinclude $(filter-out %-prototypes,$(WARNINGS)) $(CXXFLAGS) $(LDFLAGS) -o $@ $< \
	    -Llib -lsm86train -Wl,-rpath,'$$ORIGIN/../../lib'
