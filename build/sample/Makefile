# make tree V=hexagon_v66   (v65 and v67 work too; v68 needs a later qemu than 7.2)
# make tree V=arm_v7
# As in Qualcomm's SDK, V names the variant, and the results land in $(V)/ship/. It needs zig on PATH.

V ?= hexagon_v66
PYTHON ?= python3
CFLAGS ?= -O2

ifneq ($(filter hexagon_v%,$(V)),)
  version := $(V:hexagon_%=%)
  # zig ignores -mhvx: HVX must be named as a feature of the CPU.
  target := -target hexagon-linux-none -mcpu=hexagon$(version)+hvx$(version)+hvx_length128b
  kernels := $(wildcard src/*.c)
else ifeq ($(V),arm_v7)
  target := -target arm-linux-musleabihf -mcpu=cortex_a15
  kernels := $(wildcard src/*_scalar.c)
else
  $(error V is hexagon_vNN or arm_v7, not $(V))
endif

# Without a libc, which zig would spend a minute building for each CPU.
flags := $(target) -std=c11 -ffreestanding -fno-stack-protector -fno-sanitize=undefined -Wall -Wextra -Werror
library := $(kernels:%.c=$(V)/%.o)
tests := $(patsubst %.c,$(V)/%.o,$(wildcard test/*.c))

export ZIG_GLOBAL_CACHE_DIR := $(V)/zig-cache
export ZIG_LOCAL_CACHE_DIR := $(V)/zig-cache
export PYTHON

.PHONY: tree clean
.DELETE_ON_ERROR:

tree: $(V)/ship/nn_test

clean:
	rm -rf $(V)

$(V)/ship/nn_test: $(tests) $(V)/ship/libnn.a
	zig ld.lld -static -o $@ $^

$(V)/ship/libnn.a: $(library)
	@mkdir -p $(@D)
	zig ar rcs $@ $^

$(V)/%.o: %.c
	@mkdir -p $(@D)
	zig cc $(flags) $(CFLAGS) -Isrc -I$(V) -MMD -MF $(@:.o=.d) -c $< -o $@

$(V)/test/nn_test.o: $(V)/cases.h

$(V)/cases.h: test/reference.py
	@mkdir -p $(@D)
	"$$PYTHON" $< >$@

-include $(library:.o=.d) $(tests:.o=.d)
