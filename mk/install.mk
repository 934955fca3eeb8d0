# `make install` and `make uninstall`, with PREFIX and DESTDIR; `make dist` and `make wheel`.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
OBJCOPY ?= objcopy
PYTHON ?= python3

VERSION := $(shell awk '$$2 ~ /^SM86T_VERSION_/ { printf "%s%s", dot, $$3; dot = "." }' \
                       include/sm86train/status.h)
HEADERS := $(wildcard include/sm86train/*.h)
SHARED_NAMES := $(notdir $(LIBRARIES))
ARCHIVES := build/static/libsm86train.a build/static/libsm86train-lm.a
PKG_CONFIG_FILES := sm86train.pc sm86train-lm.pc
CMAKE_FILES := sm86train-config.cmake sm86train-config-version.cmake

# One object whose inner names are local, so that none can clash with a program's own.
build/static/libsm86train.a: $(CORE_OBJECTS)
build/static/libsm86train-lm.a: $(LM_OBJECTS)
$(ARCHIVES):
	@mkdir -p $(@D)
	@echo "AR $@"
	@$(CC) -r -nostdlib -o $(@:.a=.o) $^
	@$(OBJCOPY) --localize-hidden $(@:.a=.o)
	@rm -f $@
	@$(AR) rcs $@ $(@:.a=.o)

build/doc/sm86train.1: build/bin/sm86train mk/manual.sh
	@mkdir -p $(@D)
	@echo "MAN $@"
	@sh mk/manual.sh $< > $@

# In the order that they build on each other.
REFERENCE_FIRST := $(patsubst %,include/sm86train/%.h,status tensor device ops call plan store graph)
build/doc/api.md: $(HEADERS) mk/reference.awk
	@mkdir -p $(@D)
	@echo "DOC $@"
	@awk -f mk/reference.awk $(REFERENCE_FIRST) \
	    $(filter-out $(REFERENCE_FIRST) %/sm86train.h,$(HEADERS)) > $@

.PHONY: docs static install uninstall dist wheel
docs: build/doc/sm86train.1 build/doc/api.md
static: $(ARCHIVES)

path_from = $$(realpath -ms --relative-to='$(1)' '$(2)')

# Outside /usr the loader may not look, so programs built through pkg-config are told where to.
PKG_CONFIG_RPATH = $(if $(filter /usr,$(PREFIX)),,-Wl,-rpath,$${libdir})
pkg_config_path = $(subst $() ,\\ ,$(subst $(PREFIX)/,$${prefix}/,$(1)))
FILL_IN = sed -e 's|@PREFIX@|$(call pkg_config_path,$(PREFIX))|' \
              -e 's|@LIBDIR@|$(call pkg_config_path,$(LIBDIR))|' \
              -e 's|@INCLUDEDIR@|$(call pkg_config_path,$(INCLUDEDIR))|' \
              -e 's|@RPATH@|$(PKG_CONFIG_RPATH)|' -e 's|@LM_LIBS@|$(LM_LIBS)|' \
              -e 's|@VERSION@|$(VERSION)|' -e 's|@ABI_MAJOR@|$(ABI_MAJOR)|' \
              -e "s|@LIB_TO_INCLUDE@|$(call path_from,$(LIBDIR),$(INCLUDEDIR))|"

# $(call install_filled,FOLDER,NAMES)
install_filled = for name in $(2); do \
                     $(FILL_IN) pkgconfig/$$name.in | install -Dm644 /dev/stdin '$(1)'/$$name || exit; \
                 done

# The program is linked again, to find the libraries from where it will be.
install: all $(ARCHIVES) docs
	install -Dm644 -t '$(DESTDIR)$(INCLUDEDIR)/sm86train' $(HEADERS)
	install -Dm644 -t '$(DESTDIR)$(LIBDIR)' $(ARCHIVES)
	install -m755 -t '$(DESTDIR)$(LIBDIR)' $(LIBRARIES:=.$(ABI_MAJOR))
	for name in $(SHARED_NAMES); do ln -sf $$name.$(ABI_MAJOR) '$(DESTDIR)$(LIBDIR)'/$$name; done
	@$(call install_filled,$(DESTDIR)$(LIBDIR)/pkgconfig,$(PKG_CONFIG_FILES))
	@$(call install_filled,$(DESTDIR)$(LIBDIR)/cmake/sm86train,$(CMAKE_FILES))
	install -d '$(DESTDIR)$(BINDIR)'
	@$(CC) $(CFLAGS) $(LDFLAGS) -o '$(DESTDIR)$(BINDIR)/sm86train' $(CLI_OBJECTS) -Llib \
	    -lsm86train-lm -lsm86train $(CLI_LIBS) \
	    -Wl,-rpath,'$$ORIGIN'/"$(call path_from,$(BINDIR),$(LIBDIR))"
	chmod 755 '$(DESTDIR)$(BINDIR)/sm86train'
	install -Dm644 -t '$(DESTDIR)$(DATADIR)/man/man1' build/doc/sm86train.1
	install -Dm644 -t '$(DESTDIR)$(DATADIR)/doc/sm86train' build/doc/api.md LICENSE

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/sm86train' '$(DESTDIR)$(DATADIR)/man/man1/sm86train.1'
	for name in $(SHARED_NAMES) $(SHARED_NAMES:=.$(ABI_MAJOR)) $(notdir $(ARCHIVES)) \
	    $(PKG_CONFIG_FILES:%=pkgconfig/%); do rm -f '$(DESTDIR)$(LIBDIR)'/$$name; done
	rm -rf '$(DESTDIR)$(INCLUDEDIR)/sm86train' '$(DESTDIR)$(LIBDIR)/cmake/sm86train' \
	    '$(DESTDIR)$(DATADIR)/doc/sm86train'

# The sources as they were last committed.
dist:
	@mkdir -p build
	git archive --prefix=sm86train-$(VERSION)/ -o build/sm86train-$(VERSION).tar.gz HEAD

wheel:
	$(PYTHON) -m pip wheel --no-deps --wheel-dir build/wheel .
