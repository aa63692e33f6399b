cmocka = dependency('cmocka', required: false, disabler: true)
test_include = include_directories('.')

support = static_library('support',
  'support/expect.c',
  'support/folder.c',
  include_directories: test_include,
  dependencies: [core_dep, cmocka],
  build_by_default: false,
)

# Each is tests/unit/NAME_test.c.
units = [
  'base',
  'config',
  'kubeconfig',
  'url',
  'yaml',
]

foreach name : units
  test(name, executable(name + '_test', 'unit/' + name + '_test.c',
    include_directories: test_include,
    link_with: support,
    dependencies: [core_dep, cmocka],
    build_by_default: false,
  ), timeout: 300)
endforeach

executable('client_driver', 'support/client_driver.c', dependencies: core_dep, build_by_default: false)

executable('store_server', 'support/store_server.c', dependencies: core_dep, build_by_default: false)
