# The long checks. docs/testing.md says what each one shows.
.PHONY: fuzz fuzz-jax fuzz-native fuzz-boundary sanitize sanitize-modules sanitize-threads
.PHONY: test-arm test-large

SEED ?= 0
JAX_CASES ?= 3000
NATIVE_CASES ?= 100000
SANITIZE_CASES ?= 1000
ARM_CASES ?= 500
FUZZ_SECONDS ?= 300
CLANG ?= clang++
CMAKE ?= $(BIN)/cmake
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# $(call build_driver,BUILD,COMPILER FLAGS,CMAKE OPTIONS) makes build/BUILD/driver.
define build_driver
$(CMAKE) -S . -B build/$1 --log-level=WARNING -DJAXPAD_NATIVE_TESTS=ON -DJAXPAD_CUDA=OFF \
  -DCMAKE_CXX_FLAGS="$2" $3
$(CMAKE) --build build/$1 --parallel $(JOBS) -- --no-print-directory
endef
MEMORY_CHECKS := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -g1
# Checks by calls, and none of scopes, save a third of the time that the kernels take to build.
QUICK_BUILD := --param=asan-instrumentation-with-call-threshold=0 -fno-sanitize-address-use-after-scope
WITH_REPLAY := -DJAXPAD_CUDA_REPLAY=ON

$(BIN)/cmake: | $(BIN)/pip
	$(BIN)/pip install --quiet cmake

fuzz: fuzz-native fuzz-jax
	$(MAKE) sanitize SANITIZE_CASES=50000

fuzz-jax: $(VENV)/installed
	$(PYTEST) tests/test_properties.py --examples=$(JAX_CASES) --seed=$(SEED) $(ARGS)

# Also fails at a path or a CUDA kernel that no case takes. The replay instantiates run_grid for each
# kernel that it can launch, so the symbols list them all.
fuzz-native: | $(CMAKE)
	$(call build_driver,fast,-O1,$(WITH_REPLAY))
	nm -C build/fast/driver \
	  | sed -n 's/.*typeinfo name for [a-z:]*run_grid<\([^{]*[^ ]\) *>(jaxpad.*/\1/p' \
	  | sort -u > build/fast/kernels
	build/fast/driver $(SEED) $(NATIVE_CASES) $(JOBS) build/fast/kernels > build/fast/counts

sanitize: | $(CMAKE)
	$(call build_driver,address,-Og $(MEMORY_CHECKS) $(QUICK_BUILD),$(WITH_REPLAY))
	build/address/driver $(SEED) $(SANITIZE_CASES) $(JOBS) > build/address/counts

# The driver has no smooth resize or window product, so these run through Python.
SANITIZED_PYTEST = ASAN_OPTIONS=detect_leaks=0 \
  LD_PRELOAD="$(foreach name,asan stdc++,$(shell $(CXX) -print-file-name=lib$(name).so))" \
  $(VENV)-address/bin/pytest -n $(JOBS) --capture=sys -k "not xla" $(ARGS) \
  tests/test_resize.py tests/test_products.py tests/test_cuda_products.py
sanitize-modules:
	CXXFLAGS="-Og $(MEMORY_CHECKS) $(QUICK_BUILD)" $(MAKE) $(VENV)-address/installed \
	  VENV=$(VENV)-address EXTRAS=test GPU_EXTRA= JAXPAD_CUDA=OFF \
	  PIP_FLAGS="-Ccmake.define.JAXPAD_CUDA_REPLAY=ON -Ccmake.build-type=None"
	$(SANITIZED_PYTEST) --backend=cpu
	$(SANITIZED_PYTEST) --backend=replay

sanitize-threads: | $(CMAKE)
	$(call build_driver,thread,-Og -g1 -fsanitize=thread)
	TSAN_OPTIONS=halt_on_error=1 build/thread/driver $(SEED) 1500 8 > build/thread/counts

fuzz-boundary: | $(CMAKE)
	$(call build_driver,libfuzzer,-O1 -fsanitize=fuzzer-no-link $(MEMORY_CHECKS),\
	  $(WITH_REPLAY) -DJAXPAD_LIBFUZZER=ON -DCMAKE_CXX_COMPILER=$(CLANG))
	mkdir -p build/libfuzzer/corpus
	cd build/libfuzzer && ./driver -max_total_time=$(FUZZ_SECONDS) -max_len=512 -len_control=0 \
	  -timeout=60 corpus

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm: | $(CMAKE)
	$(call build_driver,arm,-O2,-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++)
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm/driver $(SEED) $(ARM_CASES) $(JOBS) > build/arm/counts

# One test at a time, for their memory.
test-large: $(VENV)/installed
	$(PYTEST) -n 0 tests/large $(ARGS)
