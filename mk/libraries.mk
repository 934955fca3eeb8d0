# The three shared libraries, and an archive of the core for tests of its inner layers.

CORE_SOURCES := $(call sources,src/base src/isa src/emit src/runtime src/ops src/graph)

# A file named *_simd.c is written once, over the vector layer, and built for each instruction set.
SIMD_SETS := portable $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),avx2 avx512)
SIMD_CFLAGS_portable := -DSIMD_PORTABLE
SIMD_CFLAGS_avx2 := -DSIMD_AVX2 -mavx2 -mfma -mf16c
SIMD_CFLAGS_avx512 := -DSIMD_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c
SIMD_SOURCES := $(filter %_simd.c,$(CORE_SOURCES))

define simd_rule
build/obj/%.$(1).o: %.c
	@mkdir -p $$(@D)
	@echo "CC $$< ($(1))"
	@$$(COMPILE) $$(SIMD_CFLAGS_$(1)) -c $$< -o $$@
endef
$(foreach set,$(SIMD_SETS),$(eval $(call simd_rule,$(set))))

CORE_OBJECTS := $(call objects,$(filter-out $(SIMD_SOURCES),$(CORE_SOURCES))) \
                $(foreach set,$(SIMD_SETS),$(SIMD_SOURCES:%.c=build/obj/%.$(set).o))
EMU_SOURCES := $(call sources,src/emu)
EMU_OBJECTS := $(call objects,$(filter-out %_simd.c,$(EMU_SOURCES))) \
               $(foreach set,$(filter-out avx512,$(SIMD_SETS)), \
                   $(patsubst %.c,build/obj/%.$(set).o,$(filter %_simd.c,$(EMU_SOURCES))))
# The emulator's loops over lanes are left to the compiler to vectorise.
build/obj/src/emu/units/%.avx2.o: FILE_CFLAGS := -O3 -fno-trapping-math \
    $(if $(findstring clang,$(shell $(CC) --version)),-Wno-pass-failed,-fno-tree-loop-distribute-patterns -mtune=haswell)
LM_OBJECTS := $(call objects,$(call sources,src/lm))
LM_LIBS := -ljansson -lyaml -lpcre2-8 -lutf8proc

LIBRARIES := lib/libsm86train.so $(if $(EMU_OBJECTS),lib/libsm86emu.so) \
             $(if $(LM_OBJECTS),lib/libsm86train-lm.so)

LINK_LIBRARY = $(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' \
               -Wl,--version-script,$(filter %.map,$^) $(filter-out %.map,$^)

lib/%.so: lib/%.so.$(ABI_MAJOR)
	@ln -sf $(<F) $@

lib/libsm86train.so.$(ABI_MAJOR): $(CORE_OBJECTS) lib/sm86train.map
	@echo "LD $@"
	@$(LINK_LIBRARY) -lyaml $(SYSTEM_LIBS)

lib/libsm86emu.so.$(ABI_MAJOR): $(EMU_OBJECTS) build/base_and_isa.a lib/sm86emu.map
	@echo "LD $@"
	@$(LINK_LIBRARY) $(SYSTEM_LIBS)

# The model library sees only the public headers, which shows that they are enough for a trainer.
$(LM_OBJECTS): INCLUDES = -Iinclude -iquote src/lm
lib/libsm86train-lm.so.$(ABI_MAJOR): $(LM_OBJECTS) lib/libsm86train.so lib/sm86train-lm.map
	@echo "LD $@"
	@$(LINK_LIBRARY) $(LM_LIBS) $(SYSTEM_LIBS)

build/core.a: $(CORE_OBJECTS)
build/base_and_isa.a: $(call objects,$(call sources,src/base src/isa))
build/%.a:
	@rm -f $@
	@$(AR) qcs $@ $^
