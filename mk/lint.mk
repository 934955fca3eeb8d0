# Until the store and graphs exist, the programs link without them.
ifeq ($(wildcard src/graph/compile.c),)
build/bin/%: private LDFLAGS += -no-pie -Wl,--unresolved-symbols=ignore-all
endif
