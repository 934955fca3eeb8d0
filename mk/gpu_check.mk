# `make gpu-check` runs the op tests, the gate, qualify and the step benchmark on a card, and leaves
# the results in build/gpu-check. `make gpu-check DEVICE=emu` rehearses it.
#
# `make gpu-kit` only gathers what that runs, with its libraries, in build/gpu-kit. Copy that folder
# to a machine with no compiler or network, and run ./gpu_check.sh there.

DEVICE ?= cuda:0
GPU_TESTS := $(addprefix build/tests/,ops/test_ops ops/test_ops_rest ops/test_known_faults \
                                      graph/test_random_graphs)

.PHONY: gpu-kit gpu-check
gpu-kit: all $(GPU_TESTS)
	@rm -rf build/gpu-kit
	@mkdir -p build/gpu-kit/bin build/gpu-kit/lib
	@cp $(PROGRAMS) $(GPU_TESTS) build/gpu-kit/bin
	@cp lib/*.so.$(ABI_MAJOR) build/gpu-kit/lib
	@ldd $(PROGRAMS) $(GPU_TESTS) | awk '/lib(cmocka|yaml|jansson|pcre2|utf8proc)/ { print $$3 }' | sort -u | \
	    xargs -r cp -t build/gpu-kit/lib
	@strip --strip-debug build/gpu-kit/bin/* build/gpu-kit/lib/libsm86*
	@cp mk/gpu_check.sh build/gpu-kit

gpu-check: gpu-kit
	build/gpu-kit/gpu_check.sh $(DEVICE) build/gpu-check
