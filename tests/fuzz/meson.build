# `make fuzz` links each target with libFuzzer. Every build replays its seeds as a test.
foreach name : ['documents', 'gate', 'hello', 'pod', 'values', 'wire']
  common = {
    'include_directories': test_include,
    'link_with': support,
    'dependencies': [core_dep, cmocka],
    'build_by_default': false,
  }
  wrapped = name == 'pod' ? simulated : []
  test(name + '_seeds',
    executable(name + '_replay', name + '.c', 'fuzz.c', 'replay.c', link_args: wrapped, kwargs: common),
    args: meson.current_source_dir() / 'seeds' / name,
  )
  if cc.get_id() == 'clang'
    executable(name + '_fuzz', name + '.c', 'fuzz.c', link_args: wrapped + ['-fsanitize=fuzzer'],
      kwargs: common)
  endif
endforeach
