# This test counts the library's allocations, and makes them fail.
build/tests/graph/test_allocation: private override LDFLAGS += \
    -Wl,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=free
