# The long checks. docs/testing.md says what each one shows.
.PHONY: fuzz fuzz-jax fuzz-native fuzz-boundary sanitize sanitize-threads test-large

SEED ?= 0
JAX_CASES ?= 3000
NATIVE_CASES ?= 100000
SANITIZE_CASES ?= 50000
FUZZ_SECONDS ?= 300
CLANG ?= clang++
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

fuzz: fuzz-native fuzz-jax

fuzz-jax: $(VENV)/installed
	$(PYTEST) tests/test_properties.py --examples=$(JAX_CASES) --seed=$(SEED) $(ARGS)

# $(call run_driver,BUILD,CASES) fails at a wrong result, or at a path that no case takes.
run_driver = build/$1/driver $(SEED) $2 $(JOBS) build/$1/kernels > build/$1/counts

fuzz-native:
	$(MAKE) -j$(JOBS) build/fast/kernels
	$(call run_driver,fast,$(NATIVE_CASES))

sanitize:
	$(MAKE) -j$(JOBS) build/address/kernels
	$(call run_driver,address,$(SANITIZE_CASES))

sanitize-threads:
	$(MAKE) -j$(JOBS) build/thread/driver
	TSAN_OPTIONS=halt_on_error=1 build/thread/driver $(SEED) 1500 8 > build/thread/counts

fuzz-boundary:
	$(MAKE) -j$(JOBS) build/libfuzzer/driver
	mkdir -p build/libfuzzer/corpus
	cd build/libfuzzer && ./driver -max_total_time=$(FUZZ_SECONDS) -max_len=512 -len_control=0 \
	  -timeout=60 corpus

# One test at a time, for their memory.
test-large: $(VENV)/installed
	$(PYTEST) -n 0 tests/large $(ARGS)

# The driver in tests/native needs neither Python nor XLA, so the compiler builds it directly.
DRIVER_FLAGS := -std=c++20 -Icpp -Wall -Wextra -ffp-contract=off -pthread -MMD -MP
MEMORY_CHECKS := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -g1
REPLAY := -Itests -DJAXPAD_REPLAY -fno-strict-aliasing

VECTOR_SETS := $(if $(filter x86_64,$(shell uname -m)),avx2 avx512)
vector_flags = $(shell sed -n 's/.*jaxpad_add_instruction_set($1 \(.*\))/\1/p' cpp/cpu/CMakeLists.txt)
CPU_PARTS := $(addprefix lines-,baseline $(VECTOR_SETS)) tests/native/check.cc \
  $(filter-out %/module.cc %/interpreter.cc,$(wildcard cpp/core/*.cc $(patsubst %,cpp/cpu/%/*.cc,schedule codegen runtime simd)))
REPLAY_PARTS := $(filter-out %/module.cc %/handler.cc,\
  $(wildcard cpp/cuda/dispatch.cc cpp/cuda/*/*.cu cpp/cuda/*/*.cc tests/replay/*.cc))

# $(call driver_rules,BUILD,COMPILER AND FLAGS,PARTS)
define driver_rules
build/$1/driver: $(patsubst %,build/$1/%.o,$3)
	$2 -pthread $$^ -o $$@

build/$1/lines-%.o: cpp/cpu/simd/interpreter.cc
	@mkdir -p $$(@D)
	$2 $(DRIVER_FLAGS) -DJAXPAD_ISA=$$* $$(call vector_flags,$$*) -c $$< -o $$@

build/$1/%.o: %
	@mkdir -p $$(@D)
	$2 $(DRIVER_FLAGS) -x c++ -c $$< -o $$@

$(wildcard $(patsubst %,build/$1/%.d,$3)): ;
include $(wildcard $(patsubst %,build/$1/%.d,$3))
endef

BOTH_PARTS := $(REPLAY_PARTS) $(CPU_PARTS)
$(eval $(call driver_rules,fast,$(CXX) -O1 $(REPLAY),$(BOTH_PARTS) tests/native/main.cc))
$(eval $(call driver_rules,address,$(CXX) -Og $(REPLAY) $(MEMORY_CHECKS),\
  $(BOTH_PARTS) tests/native/main.cc))
$(eval $(call driver_rules,thread,$(CXX) -Og -g1 -fsanitize=thread,\
  $(CPU_PARTS) tests/native/main.cc))
$(eval $(call driver_rules,libfuzzer,$(CLANG) -O1 -fsanitize=fuzzer $(REPLAY) $(MEMORY_CHECKS),\
  $(BOTH_PARTS) tests/native/libfuzzer.cc))

# The replay instantiates run_grid for each kernel that it can launch, so the symbols list them all.
build/%/kernels: build/%/driver
	nm -C $< | sed -n 's/.*typeinfo name for [a-z:]*run_grid<\([^{]*[^ ]\) *>(jaxpad.*/\1/p' | sort -u > $@
