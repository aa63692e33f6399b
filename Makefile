.PHONY: all
all: build/build.ninja
	@ninja -C build sublet

build/build.ninja:
	meson setup build

build-asan/build.ninja:
	meson setup build-asan -Db_sanitize=address,undefined -Doptimization=0 -Dc_args=-fno-sanitize-recover=all
