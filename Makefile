.PHONY: all image install release setup lint test test-full test-vm matrix crash-test quiet-test chaos conformance soak sleep-soak bench fuzz demo demo-down clean

all: build/build.ninja
	@scripts/setup build
	@ninja -C build sublet

# CROSS=no leaves out the other one of amd64 and arm64.
image: all
	@scripts/image $(if $(filter no,$(CROSS)),,--cross) build/sublet build/sublet-image.tar $(IMAGE)

PREFIX ?= /usr/local
install: all
	@scripts/install build/sublet "$(PREFIX)" "$(DESTDIR)"

release: all
	@scripts/release

build/build.ninja:
	@scripts/setup build
	meson setup build

build-asan/build.ninja:
	@scripts/setup build
	meson setup build-asan -Db_sanitize=address,undefined -Doptimization=0 -Dc_args=-fno-sanitize-recover=all

setup lint bench fuzz:
	@scripts/$@

test: setup
	@scripts/test quick

test-full: setup
	@scripts/test full

test-vm: all
	@scripts/test vm

matrix: setup
	@scripts/test matrix

crash-test: build/build.ninja
	@scripts/setup test
	@ninja -C build tests/store_server
	SUBLET_BUILD=build SUBLET_CRASH_ROUNDS=200 /usr/bin/python3 -m pytest -q -s tests/store/test_crash.py

quiet-test: setup
	SUBLET_REST_SECONDS=600 scripts/e2e -q tests/e2e/test_at_rest.py

# SEEDS=17 replays one run.
SEEDS ?= 1-100
chaos: setup
	SUBLET_CHAOS_SEEDS=$(SEEDS) scripts/e2e -v -n4 tests/e2e/chaos

# ON=host, FOCUS=Netpol and the rest become options of the script.
conformance: all
	@scripts/conformance $${ON:+--on "$$ON"} $${FOCUS:+--focus "$$FOCUS"} $${SKIP:+--skip "$$SKIP"} \
	  $${PROGRAMS:+--programs "$$PROGRAMS"} $${CONFIG:+--config "$$CONFIG"} $${VERSION:+--version "$$VERSION"}

soak: setup all
	scripts/in-lab /usr/bin/python3 bench/soak.py

sleep-soak: setup all
	scripts/in-lab /usr/bin/python3 bench/sleep_soak.py

demo: all
	@scripts/demo up

demo-down:
	@scripts/demo down

clean:
	rm -rf build build-asan build-cross build-fuzz
