.PHONY: all setup lint test test-full matrix bench demo demo-down clean

all: build/build.ninja
	@scripts/setup build
	@ninja -C build sublet

build/build.ninja:
	@scripts/setup build
	meson setup build

build-asan/build.ninja:
	@scripts/setup build
	meson setup build-asan -Db_sanitize=address,undefined -Doptimization=0 -Dc_args=-fno-sanitize-recover=all

setup lint bench:
	@scripts/$@

test: setup
	@scripts/test quick

test-full: setup
	@scripts/test full

matrix: setup
	@scripts/test matrix

demo: all
	@scripts/demo up

demo-down:
	@scripts/demo down

clean:
	rm -rf build build-asan
